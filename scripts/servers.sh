# shellcheck shell=bash
# Throwaway PostgreSQL and OpenSearch servers on loopback, installed from conda-forge.
#
# Source this file from a bash script, then:
#
#   servers_scratch        # makes $SERVERS_DIR; on exit, stops the servers and removes it
#   search_start           # sets SERVERS_SEARCH_URL; returns once the engine answers
#   postgres_start [ARG]…  # sets SERVERS_PG_URL; arguments such as `-c fsync=off` go to the server
#   pg_program psql "$SERVERS_PG_URL"
#
# servers_scratch takes the EXIT, INT, TERM and HUP traps. A script with more to clean up sets its
# own EXIT trap afterwards and calls servers_stop from it.
#
#   POSTGRES_VERSION     default 17
#   POSTGRES_EXTENSIONS  default "pgvector postgis"
#   OPENSEARCH_VERSION   default 3.5.0
#   SERVERS_JAVA_OPTS    default "-Xms1g -Xmx1g"
#   SERVERS_CACHE        where the programs are kept between runs
#
# Neither server runs as root, so for root they run as `nobody`, who must be able to read the cache.

if [ "$(id -u)" = 0 ]; then
    : "${SERVERS_CACHE:=/var/cache/pg2search}"
    servers_user=(setpriv --reuid=nobody "--regid=$(id -g nobody)" --clear-groups)
    servers_tmp=/tmp # root's own TMPDIR may be closed to others
else
    : "${SERVERS_CACHE:=${XDG_CACHE_HOME:-$HOME/.cache}/pg2search}"
    servers_user=(env)
    servers_tmp=${TMPDIR:-/tmp}
fi
: "${POSTGRES_VERSION:=17}" "${POSTGRES_EXTENSIONS=pgvector postgis}" "${OPENSEARCH_VERSION:=3.5.0}"
postgres_prefix=$SERVERS_CACHE/postgresql-$POSTGRES_VERSION
search_prefix=$SERVERS_CACHE/opensearch-$OPENSEARCH_VERSION
pgsync_prefix=$SERVERS_CACHE/pgsync
search_pid=

# conda_install PREFIX PACKAGE…: does nothing when PREFIX already has those packages.
conda_install() {
    local prefix=$1 installer
    shift
    [ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ] || return 0
    for installer in micromamba mamba conda ""; do
        command -v "$installer" >/dev/null && break
    done
    if [ -z "$installer" ]; then
        echo "Installing $* needs micromamba, mamba or conda; get one with: \"\${SHELL}\" <(curl -L https://micro.mamba.pm/install.sh)" >&2
        return 1
    fi
    echo "Installing $* into $prefix (once)" >&2
    (
        umask 022
        rm -rf "$prefix" && mkdir -p "$SERVERS_CACHE" &&
            "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 &&
            echo "$*" >"$prefix/.installed"
    )
}

postgres_install() {
    # shellcheck disable=SC2086 # a list of packages
    conda_install "$postgres_prefix" "postgresql=$POSTGRES_VERSION" $POSTGRES_EXTENSIONS
}

search_install() {
    # OpenSearch 2 needs Java's security manager, which later Javas lack.
    local packages=("opensearch=$OPENSEARCH_VERSION")
    if [[ $OPENSEARCH_VERSION == 2* ]]; then packages+=(openjdk=21); fi
    conda_install "$search_prefix" "${packages[@]}" &&
        (umask 022 && mkdir -p "$search_prefix/libexec/opensearch/plugins")
}

# The real PGSync, for the test that takes over its index.
pgsync_install() {
    [ ! -x "$pgsync_prefix/bin/pgsync" ] || return 0
    conda_install "$pgsync_prefix" python=3.12 pip &&
        "$pgsync_prefix/bin/pip" install --quiet --root-user-action=ignore 'pgsync==7.3.*' >&2
}

# pgsync_program [ARG]…: runs it with no settings but those of ./.env.
pgsync_program() {
    env -i "PATH=$PATH" "$pgsync_prefix/bin/pgsync" "$@"
}

# Prints the path of a new folder that the servers can write to, inside the scratch folder if there is one.
server_folder() {
    local folder
    folder=$(mktemp -d "${SERVERS_DIR:-$servers_tmp}/pg2search.XXXXXX") || return
    if [ "$(id -u)" = 0 ]; then chown nobody "$folder"; fi
    echo "$folder"
}

servers_scratch() {
    SERVERS_DIR=$(server_folder) || return
    export SERVERS_DIR
    trap servers_stop EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM HUP
}

servers_stop() {
    local running
    trap '' INT TERM HUP
    if [ -n "$search_pid" ]; then
        kill -KILL "$search_pid" 2>/dev/null || true
        wait "$search_pid" 2>/dev/null || true
        search_pid=
    fi
    # The second pattern finds the private servers of tests that were interrupted.
    for running in "$SERVERS_DIR"/postgres/postmaster.pid "$SERVERS_DIR"/*/postgres/postmaster.pid; do
        if [ -f "$running" ]; then
            pg_admin pg_ctl stop --silent --mode immediate --pgdata "${running%/*}" || true
        fi
    done
    rm -rf "$SERVERS_DIR"
}

# pg_program NAME [ARG]…: runs a PostgreSQL client, such as psql.
pg_program() {
    "$postgres_prefix/bin/$1" "${@:2}"
}

# pg_admin NAME [ARG]…: runs a PostgreSQL program as the servers' user. Paths must be absolute.
pg_admin() {
    (cd / && "${servers_user[@]}" "$postgres_prefix/bin/$1" "${@:2}")
}

# postgres_init DATA_FOLDER
postgres_init() {
    pg_admin initdb --pgdata "$1" --username postgres --auth trust --encoding UTF8 --locale C.UTF-8 --no-sync >/dev/null || return
    cat >>"$1/postgresql.conf" <<CONF
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
max_connections = 300
max_replication_slots = 60
max_wal_senders = 60
max_prepared_transactions = 10
CONF
}

# shellcheck disable=SC2120 # the arguments are optional
postgres_start() {
    local data=$SERVERS_DIR/postgres port
    postgres_install && postgres_init "$data" || return
    # Only binding a port shows that it is free, so try a few.
    for _ in 1 2 3 4 5; do
        port=$((10000 + RANDOM % 10000))
        if pg_admin pg_ctl start --silent --pgdata "$data" --log "$data.log" --options "-p $port $*" 2>/dev/null; then
            export SERVERS_PG_URL=postgres://postgres@127.0.0.1:$port/postgres
            return
        fi
    done
    echo "PostgreSQL did not start:" >&2
    cat "$data.log" >&2
    return 1
}

# search_exec FOLDER [-Esetting=value]…: replaces this shell with an OpenSearch node that keeps its
# files in FOLDER, which server_folder made.
search_exec() {
    local folder=$1 home=$search_prefix/libexec/opensearch
    shift
    cd "$folder" || exit
    if [ ! -d config ]; then
        "${servers_user[@]}" mkdir logs tmp
        "${servers_user[@]}" cp -R "$home/config" config
        # These options write into the installation, or would clash with a collector of the caller's.
        grep -vE 'logs/|HeapDump|UseG1GC' "$home/config/jvm.options" >config/jvm.options
    fi
    export OPENSEARCH_JAVA_HOME=$search_prefix/lib/jvm OPENSEARCH_PATH_CONF=$folder/config \
        OPENSEARCH_TMPDIR=$folder/tmp OPENSEARCH_JAVA_OPTS=${SERVERS_JAVA_OPTS:--Xms1g -Xmx1g} TMPDIR=$folder/tmp
    exec "${servers_user[@]}" "$home/bin/opensearch" -Enetwork.host=127.0.0.1 \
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
    echo "OpenSearch did not start:" >&2
    tail -n 40 "$folder.log" >&2
    return 1
}
