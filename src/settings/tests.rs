use clap::Parser;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Debug, Parser)]
#[command(disable_help_flag = true)]
struct Line {
    #[command(flatten)]
    flags: Flags,
}

/// `flags` and `variables` are separated by spaces.
fn resolve(flags: &str, variables: &str) -> Result<Settings, Vec<Problem>> {
    let line = Line::parse_from(["pg2search"].into_iter().chain(flags.split_whitespace()));
    let pairs = variables
        .split_whitespace()
        .map(|pair| pair.split_once('=').unwrap());
    Settings::resolve(
        &line.flags,
        &pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        &[],
    )
}

fn problems(flags: &str, variables: &str) -> String {
    let problems = resolve(flags, variables).unwrap_err();
    problems.iter().map(|it| format!("{it}\n")).collect()
}

fn exposed(secret: &Option<Secret>) -> &str {
    secret.as_ref().map_or("-", Secret::expose)
}

fn describe(endpoint: &Endpoint, password: &Option<Secret>) -> String {
    let hosts: Vec<String> = endpoint.hosts.iter().map(Host::to_string).collect();
    format!(
        "{} {} {} {:?}",
        endpoint.user,
        exposed(password),
        hosts.join(","),
        endpoint.sslmode
    )
}

fn file(folder: &tempfile::TempDir, name: &str, text: &str) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

#[test]
fn the_defaults_are_local_and_safe() {
    let settings = resolve("", "PG_URL= PG_PORT= ELASTICSEARCH_URL= REDIS_HOST=unused").unwrap();
    assert_eq!(
        (settings.name.as_str(), settings.concurrency),
        ("pg2search", 4)
    );
    assert_eq!(
        settings.postgres.primary.hosts[0].to_string(),
        "localhost:5432"
    );
    assert_eq!(settings.search.nodes[0].as_str(), "http://localhost:9200/");
    assert!(settings.search.verify_certs && !settings.search.compress);
    assert!(settings.listen.is_none() && settings.postgres.standby.is_none());
}

#[test]
fn postgres_comes_from_a_url_its_parts_or_libpqs_variables() {
    let cases = [
        (
            "",
            "PG_URL=postgresql+psycopg2://a%40b:p%2Fw+@d@h:1/shop",
            "a@b p/w+@d h:1 Prefer",
        ),
        (
            "",
            "PG_URL=postgres://u@h:1,[::1],g:3/d?sslmode=verify-full",
            "u - h:1,[::1]:5432,g:3 VerifyFull",
        ),
        (
            "",
            "PG_URL=postgres://u@/d?host=/run/pg&port=7",
            "u - /run/pg/.s.PGSQL.7 Prefer",
        ),
        (
            "",
            "PG_URL=postgres://%2Frun%2Fpg/d?user=a@b&password=x@y",
            "a@b x@y /run/pg/.s.PGSQL.5432 Prefer",
        ),
        (
            "",
            "PG_URL=postgres://u:p#1@h?ssl=true&keepalives=1",
            "u p#1 h:5432 Require",
        ),
        (
            "",
            "PG_URL=postgres://u@h?sslrootcert=system",
            "u - h:5432 VerifyFull",
        ),
        (
            "",
            "PG_URL=postgres://u:p@h PG_HOST=x PG_PORT=9 PG_USER=x PG_PASSWORD=x",
            "u p h:5432 Prefer",
        ),
        (
            "",
            "PG_URL=postgres://h PG_USER=u PG_PASSWORD=p PG_SSLMODE=require",
            "u p h:5432 Require",
        ),
        (
            "",
            "PG_HOST=h,g PG_PORT=1 PG_USER=u PGHOST=x PGUSER=x PGPASSWORD=p",
            "u p h:1,g:1 Prefer",
        ),
        (
            "",
            "PGHOSTADDR=10.0.0.1 PGPORT=2 PGUSER=u PGSSLMODE=allow",
            "u - 10.0.0.1:2 Allow",
        ),
        (
            "-h g -p 2 -u v --sslmode disable",
            "PG_URL=postgres://u:p@h:1",
            "v p g:2 Disable",
        ),
        (
            "--pg-url postgres://v@g",
            "PG_URL=postgres://u:p@h:1",
            "v - g:5432 Prefer",
        ),
    ];
    for (flags, variables, expected) in cases {
        let postgres = resolve(flags, variables).unwrap().postgres;
        assert_eq!(
            describe(&postgres.primary, &postgres.password),
            expected,
            "{variables}"
        );
    }
    let database = |variables| resolve("", variables).unwrap().postgres.database.unwrap();
    assert_eq!(
        database("PG_URL=postgres://h/my%20shop PG_DATABASE=x"),
        "my shop"
    );
    assert_eq!(database("PG_DATABASE=shop PGDATABASE=x"), "shop");
}

#[test]
fn a_standby_takes_what_it_lacks_from_the_primary() {
    for (variables, expected) in [
        ("PG_URL_RO=postgres://r", "u - r:5432 Require"),
        (
            "PG_HOST_RO=r PG_USER_RO=v PG_PASSWORD_RO=q",
            "v q r:1 Require",
        ),
    ] {
        let variables = format!("PG_URL=postgres://u:p@h:1?sslmode=require {variables}");
        let postgres = resolve("", &variables).unwrap().postgres;
        assert_eq!(
            describe(&postgres.standby.unwrap(), &postgres.standby_password),
            expected
        );
    }
}

#[test]
fn the_engine_comes_from_urls_parts_or_a_cloud_id() {
    let cases = [
        (
            "URL=https://u:p%40,w@a/es,https://b:2, HOST=x USER=x",
            "https://a/es https://b:2/ u p@,w",
        ),
        (
            "SCHEME=https HOST=a,::1 PORT=1 USER=u PASSWORD=p",
            "https://a:1/ https://[::1]:1/ u p",
        ),
        ("URL=http://u@a PASSWORD=p", "http://a/ u p"),
        ("HOST=a HTTP_AUTH=u,p:w", "http://a:9200/ u p:w"),
        ("HOST=a BASIC_AUTH=dTpw", "http://a:9200/ u p"),
        // example.com:9243$abc$kibana
        (
            "HOST=x CLOUD_ID=n:ZXhhbXBsZS5jb206OTI0MyRhYmMka2liYW5h",
            "https://abc.example.com:9243/ - -",
        ),
    ];
    for (variables, expected) in cases {
        let variables = format!(" {variables}").replace(' ', " ELASTICSEARCH_");
        let search = resolve("", &variables).unwrap().search;
        let nodes: Vec<&str> = search.nodes.iter().map(url::Url::as_str).collect();
        let user = search.user.as_deref().unwrap_or("-");
        assert_eq!(
            format!("{} {user} {}", nodes.join(" "), exposed(&search.password)),
            expected
        );
    }
}

#[test]
fn an_amazon_address_tells_its_region() {
    let variables = "OPENSEARCH_AWS_HOSTED=false ELASTICSEARCH_AWS_HOSTED=True AWS_REGION=other \
        AWS_SECRET_ACCESS_KEY=s3cret ELASTICSEARCH_URL=https://abc.eu-west-1.es.amazonaws.com";
    let aws = resolve("", variables).unwrap().search.aws.unwrap();
    assert_eq!(aws.region, "eu-west-1");
    assert!(!format!("{aws:?}").contains("s3cret"));
    assert!(problems("", "OPENSEARCH_AWS_HOSTED=1").contains("ELASTICSEARCH_AWS_REGION"));
}

#[test]
fn amazons_serverless_collections_are_refused() {
    for variables in [
        "OPENSEARCH_AWS_SERVERLESS=true",
        "ELASTICSEARCH_URL=https://abc.eu-west-1.aoss.amazonaws.com",
    ] {
        assert!(problems("", variables).contains("Serverless is not supported"));
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let text = "\u{feff}name = 'file'\r\nconcurrency = 1\r\nload_rate = 1\r\nlog_format = 'json'\r\n\
        [postgres]\r\nurl = 'postgres://u@h:1'\r\n[search]\r\nverify_certs = false\r\ntimeout = 1.5";
    let (path, secret) = (
        file(&folder, "any.conf", text),
        file(&folder, "secret", "\u{feff}p w \r\n"),
    );
    let variables =
        format!("PG2SEARCH_NAME=x PG2SEARCH_CONCURRENCY=2 PG_PORT=2 PG_PASSWORD_FILE={secret}");
    let settings = resolve(&format!("--settings {path} --name flag"), &variables).unwrap();
    assert_eq!(
        (
            settings.name.as_str(),
            settings.concurrency,
            settings.load_rate
        ),
        ("flag", 2, Some(1))
    );
    assert_eq!(
        describe(&settings.postgres.primary, &settings.postgres.password),
        "u p w  h:2 Prefer"
    );
    assert_eq!(
        (settings.log_format, settings.search.timeout.as_millis()),
        (LogFormat::Json, 1500)
    );
    assert!(!settings.search.verify_certs);
    assert_eq!(resolve("--num_workers 7", "").unwrap().concurrency, 7);
}

#[test]
fn every_bad_value_is_reported_with_its_origin() {
    let folder = tempfile::tempdir().unwrap();
    let path = file(
        &folder,
        "s.toml",
        "load_rate = 0\n[search]\nurl = ['a']\nulr = 'a'",
    );
    let variables = "PG_PORT=0 PGSSLMODE=verify PG2SEARCH_LISTEN=9180 ELASTICSEARCH_TIMEOUT=inf \
        PG_USER=a PG_USER_FILE=b PG_PASSWORD_FILE=/nowhere ELASTICSEARCH_SSL_ASSERT_FINGERPRINT=ab \
        PG_URL_RO=postgres://h?sslmod=require";
    let told = problems(&format!("--settings {path} --name Shop -n 0"), variables);
    let expected = [
        "load_rate in /",
        "is a list",
        "did you mean \"search.url\"",
        "--name is",
        "--concurrency is",
        "PG_PORT is",
        "verify-full",
        "PG2SEARCH_LISTEN",
        "ELASTICSEARCH_TIMEOUT",
        "both PG_USER and",
        "PG_PASSWORD_FILE",
        "FINGERPRINT",
        "did you mean \"sslmode\"",
    ];
    for words in expected {
        assert!(told.contains(words), "{words:?} is not in:\n{told}");
    }
    assert_eq!(told.lines().count(), expected.len(), "{told}");
}

#[test]
fn a_broken_settings_file_is_not_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let path = file(&folder, "s.toml", "[postgres]\npassword = s3cret");
    let told = problems(&format!("--settings {path}"), "");
    assert!(
        told.contains("line 2") && !told.contains("s3cret"),
        "{told}"
    );
}

#[test]
fn the_manual_names_every_setting() {
    let manual = include_str!("../../docs/connections.md");
    for (key, variable) in layers::SETTINGS.iter().chain(postgres::KEYWORDS) {
        for name in [key, variable] {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}

fn dotenv(text: &str) -> Result<Vec<(String, String)>, Problem> {
    dotenv::parse(text, |name| (name == "REAL").then(|| "real".to_owned()))
}

#[test]
fn dotenv_is_read_as_python_reads_it() {
    let cases = [
        ("\u{feff}A=1\r\n", "1"),
        (
            "# A=0\nset -a\nB\n export A = two words # why\n",
            "two words",
        ),
        ("A=pa$$word#1'\\n", "pa$$word#1'\\n"),
        ("A=", ""),
        ("A='it\\'s \\n # x' # y", "it's \\n # x"),
        ("A=\"one\r\nB=two\\t\\\"\\d\"", "one\nB=two\t\"\\d"),
        (
            "B=${REAL}\nREAL=file\nA=${REAL}/${B}/${C:-c}/${C}/$B/${a:b}/${",
            "file/real/c//$B/${a:b}/${",
        ),
    ];
    for (text, expected) in cases {
        let last = dotenv(text).unwrap().pop().unwrap();
        assert_eq!(last, ("A".to_owned(), expected.to_owned()), "{text}");
    }
    let told = dotenv("A=1\n\nPG_PASSWORD=\"s3cret\nB=2")
        .unwrap_err()
        .to_string();
    assert!(
        told.contains("line 3") && !told.contains("s3cret"),
        "{told}"
    );
    assert!(dotenv("A\0=\0").unwrap_err().to_string().contains("UTF-16"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_password_shows_however_it_breaks_its_url(
        pieces in prop::collection::vec("[@/?#:,%&=\\\\\\[\\]]|s3cret|12|://", 1..7),
        variable in "PG_URL=postgres|ELASTICSEARCH_URL=https|PG_HOST=postgres|ELASTICSEARCH_HOST=http",
    ) {
        let outcome = resolve("", &format!("{variable}://user:{}@host:1/path", pieces.concat()));
        let shown = format!("{outcome:?}");
        prop_assert!(!shown.contains("s3cret"), "{shown}");
    }

    #[test]
    fn any_dotenv_gives_variables_that_can_be_set(text in "([Aé=#'\"\\\\ \n\r}]|\\$\\{|:-|export ){0,30}") {
        for (name, _) in dotenv(&text).unwrap_or_default() {
            prop_assert!(!name.is_empty() && !name.contains('='));
        }
    }
}
