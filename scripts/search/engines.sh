# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/servers.sh sets servers_user
# The search engines of scripts/servers.sh, which sources this file.
#
#   SEARCH_ENGINE          opensearch (the default) or elasticsearch
#   OPENSEARCH_VERSION     default 3.5.0, from conda-forge
#   ELASTICSEARCH_VERSION  7, 8 (the default), 9 or a full version, from Maven Central
#   SEARCH_FEATURE         `vectors` or `security`, for a node that needs more than the plain engine
#   SERVERS_JAVA_OPTS      default "-Xms1g -Xmx1g"

: "${SEARCH_ENGINE:=opensearch}" "${OPENSEARCH_VERSION:=3.5.0}" "${ELASTICSEARCH_VERSION:=8}" "${SEARCH_FEATURE:=}"
case $ELASTICSEARCH_VERSION in
7 | 7.17) ELASTICSEARCH_VERSION=7.17.29 ;;
8) ELASTICSEARCH_VERSION=8.19.21 ;;
9) ELASTICSEARCH_VERSION=9.2.0 ;;
esac
search_scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
opensearch_prefix=$SERVERS_CACHE/opensearch-$OPENSEARCH_VERSION
case $SEARCH_ENGINE in
opensearch)
    search_title="OpenSearch $OPENSEARCH_VERSION"
    search_home=$opensearch_prefix/libexec/opensearch${SEARCH_FEATURE:+-$SEARCH_FEATURE}
    search_java=$opensearch_prefix/lib/jvm
    ;;
elasticsearch)
    search_title="Elasticsearch $ELASTICSEARCH_VERSION"
    search_home=$SERVERS_CACHE/elasticsearch-$ELASTICSEARCH_VERSION
    search_java=$SERVERS_CACHE/java-21/lib/jvm
    ;;
*)
    echo "SEARCH_ENGINE is opensearch or elasticsearch, not $SEARCH_ENGINE" >&2
    exit 2
    ;;
esac
search_pid=

search_install() {
    "${SEARCH_ENGINE}_install"
}

# maven_unzip GROUP:ARTIFACT:VERSION FOLDER: unpacks a zip from Maven Central into a new FOLDER.
maven_unzip() (
    local prefix=$SERVERS_CACHE/maven maven=(mvn)
    if ! command -v mvn >/dev/null; then
        conda_install "$prefix" maven openjdk=21 || exit
        maven=(env "JAVA_HOME=$prefix/lib/jvm" "$prefix/bin/mvn")
    fi
    echo "Downloading $1 (once)" >&2
    mkdir "$2" && cd "$2" &&
        "${maven[@]}" --quiet --batch-mode --strict-checksums dependency:copy "-Dartifact=$1:zip" -DoutputDirectory=. \
            -Dmdep.stripVersion >&2 &&
        "$search_java/bin/jar" --extract --file ./*.zip && rm ./*.zip
)

# install_home FUNCTION: calls it with a scratch folder, in which it makes `home`. That becomes
# $search_home in one step, so tests that run side by side never see half of it.
install_home() (
    [ ! -d "$search_home" ] || exit 0
    umask 022
    scratch=$(mktemp -d "$SERVERS_CACHE/installing.XXXXXX") || exit
    trap 'rm -rf "$scratch"' EXIT
    "$1" "$scratch" && { mv -T "$scratch/home" "$search_home" || [ -d "$search_home" ]; }
)

opensearch_install() {
    # OpenSearch 2 needs Java's security manager, which later Javas lack.
    local packages=("opensearch=$OPENSEARCH_VERSION")
    if [[ $OPENSEARCH_VERSION == 2* ]]; then packages+=(openjdk=21); fi
    conda_install "$opensearch_prefix" "${packages[@]}" &&
        (umask 022 && mkdir -p "$opensearch_prefix/libexec/opensearch/plugins") &&
        install_home opensearch_with_plugin
}

opensearch_with_plugin() {
    local plugin
    # Where the plugin cannot be had in the server's version, the nearest stands in.
    case $SEARCH_FEATURE-$OPENSEARCH_VERSION in
    vectors-*) plugin=opensearch-knn:$OPENSEARCH_VERSION.0 ;;
    security-2.19.1) plugin=opensearch-security:2.19.4.0 ;;
    security-3.5.0) plugin=opensearch-security:3.4.0.0 ;;
    security-*) plugin=opensearch-security:$OPENSEARCH_VERSION.0 ;;
    *) echo "SEARCH_FEATURE is vectors or security, not $SEARCH_FEATURE" >&2 && return 1 ;;
    esac
    local folder=$1/home/plugins/${plugin%:*}
    cp -a --link "$opensearch_prefix/libexec/opensearch" "$1/home" &&
        maven_unzip "org.opensearch.plugin:$plugin" "$folder" &&
        sed -i "s/^opensearch.version=.*/opensearch.version=$OPENSEARCH_VERSION/" "$folder/plugin-descriptor.properties"
}

elasticsearch_install() {
    conda_install "${search_java%/lib/jvm}" openjdk=21 && install_home elasticsearch_from_maven
}

# Elastic's build for integration tests is the whole server with security, and few other modules.
elasticsearch_from_maven() {
    maven_unzip "org.elasticsearch.distribution.integ-test-zip:elasticsearch:$ELASTICSEARCH_VERSION" "$1/zip" &&
        mv "$1"/zip/* "$1/home" && chmod +x "$1"/home/bin/* &&
        elasticsearch_stand_in "$1" SecurityAnalysis &&
        { [[ $ELASTICSEARCH_VERSION == 7.* ]] || elasticsearch_stand_in "$1" RootEndpoint; }
}

# elasticsearch_stand_in SCRATCH CLASS: compiles a class of this folder into a module.
elasticsearch_stand_in() {
    local module=$1/home/modules/$2
    mkdir "$module" &&
        "$search_java/bin/javac" -nowarn -proc:none --release 17 -cp "$1/home/lib/*" -d "$1/$2" "$search_scripts/$2.java" &&
        "$search_java/bin/jar" --create --file "$module/$2.jar" -C "$1/$2" . &&
        printf '%s\n' "name=$2" "description=A stand-in for tests" version=1 "classname=pg2search.$2" java.version=17 \
            "elasticsearch.version=$ELASTICSEARCH_VERSION" >"$module/plugin-descriptor.properties"
}

# search_configure FOLDER: makes the node's folders, and its settings in FOLDER/config.
search_configure() {
    mkdir "$1/logs" "$1/tmp" && cp -R "$search_home/config" "$1/config" || return
    # These options write into the installation, or would clash with a collector of the caller's.
    grep -vE 'logs/|\.log|HeapDump|UseG1GC' "$search_home/config/jvm.options" >"$1/config/jvm.options"
    if [ "$SEARCH_FEATURE" = security ]; then
        cp "$1"/{ca.crt,server.crt,server.key} "$1/config" && "${SEARCH_ENGINE}_secure" "$1/config" || return
    elif [ "$SEARCH_ENGINE" = elasticsearch ]; then
        echo "xpack.security.enabled: false" >>"$1/config/elasticsearch.yml"
    fi
    if [ "$(id -u)" = 0 ]; then chown -R nobody "$1"; fi
}

# The bcrypt hash of `admin-secret`, the password of a secured node's superuser, `admin`.
# shellcheck disable=SC2016
search_admin_hash='$2a$04$pg2searchTestsOnly012ejUOfymnE0gvLiM71i7xjKHKmqcwvAeK'

elasticsearch_secure() {
    echo "admin:$search_admin_hash" >"$1/users"
    echo "superuser:admin" >"$1/users_roles"
    cat >>"$1/elasticsearch.yml" <<'YAML'
xpack.security:
  enabled: true
  http.ssl: {enabled: true, certificate: server.crt, key: server.key}
  transport.ssl: {enabled: true, certificate: server.crt, key: server.key, certificate_authorities: ca.crt}
YAML
}

opensearch_secure() {
    cp -R "$search_home/plugins/opensearch-security/config" "$1/opensearch-security" || return
    cat >"$1/opensearch-security/internal_users.yml" <<YAML
_meta: {type: internalusers, config_version: 2}
admin: {hash: "$search_admin_hash", backend_roles: [admin]}
YAML
    # The plugin's sample gives every user a role.
    cat >"$1/opensearch-security/roles_mapping.yml" <<'YAML'
_meta: {type: rolesmapping, config_version: 2}
all_access: {backend_roles: [admin]}
YAML
    cat >>"$1/opensearch.yml" <<'YAML'
plugins.security:
  ssl.http: {enabled: true, pemcert_filepath: server.crt, pemkey_filepath: server.key, pemtrustedcas_filepath: ca.crt}
  ssl.transport: {pemcert_filepath: server.crt, pemkey_filepath: server.key, pemtrustedcas_filepath: ca.crt}
  nodes_dn: [CN=server]
  allow_default_init_securityindex: true
  restapi.roles_enabled: [all_access]
YAML
}

# search_exec FOLDER [-Esetting=value]…: replaces this shell with a node that keeps its files in
# FOLDER, which server_folder made. For security, FOLDER holds ca.crt, server.crt and server.key.
search_exec() {
    local folder=$1 options=${SERVERS_JAVA_OPTS:--Xms1g -Xmx1g}
    shift
    cd "$folder" || exit
    [ -d config ] || search_configure "$folder" || exit
    export TMPDIR=$folder/tmp
    if [ "$SEARCH_ENGINE" = elasticsearch ]; then
        export ES_JAVA_HOME=$search_java ES_PATH_CONF=$folder/config ES_TMPDIR=$TMPDIR ES_JAVA_OPTS=$options
    else
        export OPENSEARCH_JAVA_HOME=$search_java OPENSEARCH_PATH_CONF=$folder/config OPENSEARCH_TMPDIR=$TMPDIR \
            OPENSEARCH_JAVA_OPTS=$options
    fi
    exec "${servers_user[@]}" "$search_home/bin/$SEARCH_ENGINE" -Enetwork.host=127.0.0.1 \
        "-Epath.data=$folder/data" "-Epath.logs=$folder/logs" \
        -Ecluster.routing.allocation.disk.threshold_enabled=false "$@"
}

# Succeeds when the engine at HOST:PORT is ready for requests.
search_ready() (
    exec 3<>"/dev/tcp/${1%:*}/${1##*:}" &&
        printf 'GET /_cluster/health?wait_for_status=yellow HTTP/1.0\r\n\r\n' >&3 &&
        read -r _ status _ <&3 && [ "$status" = 200 ]
)

search_start() {
    local folder=$SERVERS_DIR/search deadline address
    search_install && "${servers_user[@]}" mkdir "$folder" || return
    search_exec "$folder" -Ediscovery.type=single-node -Ehttp.port=0 -Etransport.port=0 -Enode.portsfile=true \
        >"$folder.log" 2>&1 </dev/null &
    search_pid=$!
    deadline=$((SECONDS + 300))
    while kill -0 "$search_pid" 2>/dev/null && [ "$SECONDS" -lt "$deadline" ]; do
        if address=$(head -n 1 "$folder/logs/http.ports" 2>/dev/null) && search_ready "$address"; then
            export SERVERS_SEARCH_URL=http://$address
            return
        fi
        sleep 0.2
    done
    echo "$search_title did not start:" >&2
    tail -n 40 "$folder.log" >&2
    return 1
}

# search_kill PID: ends a node at once. From version 8, Elasticsearch is a child of its launcher.
search_kill() {
    local children
    children=$(cat "/proc/$1"/task/*/children 2>/dev/null) || true
    # shellcheck disable=SC2086 # a list of process ids
    kill -KILL "$1" $children 2>/dev/null || true
}
