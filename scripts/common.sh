# shellcheck shell=bash
# What scripts/demo, scripts/test and scripts/bench share: installing what is missing, building,
# and staging a private copy of PostgreSQL with pgexact in it.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$repo" || exit
export PYTHONPATH=$repo/scripts${PYTHONPATH:+:$PYTHONPATH}
export CC=${CC:-gcc} CXX=${CXX:-g++}

as_root() {
  if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi
}

# Debian creates and starts a cluster with a server package unless a file like this says not to.
install_without_cluster() (
  no_cluster=/etc/postgresql-common/createcluster.d/pgexact-setup.conf
  trap 'as_root rm -f "$no_cluster"' EXIT
  as_root mkdir -p "${no_cluster%/*}"
  echo 'create_main_cluster = false' | as_root tee "$no_cluster" >/dev/null
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "$@" >/dev/null
)

update_package_lists() {
  [[ -n ${lists_updated:-} ]] || as_root apt-get update -qq
  lists_updated=yes
}

install_packages() {
  echo "Installing $*" >&2
  update_package_lists
  install_without_cluster "$@"
}

# need PACKAGE COMMAND...: installs the package unless the command succeeds.
need() {
  "${@:2}" >/dev/null 2>&1 || install_packages "$1"
}

has_header() {
  "$CXX" -x c++ -E - <<<"#if !__has_include(<$1>)
#error
#endif"
}

has_catch2() { has_header catch2/catch.hpp || has_header catch2/catch_test_macros.hpp; }

# Sets PG_CONFIG and pg_major, to the newest installed server or else the distribution's own.
find_postgres() {
  if [[ -z ${PG_CONFIG:-} ]]; then
    local server
    server=$(compgen -G '/usr/lib/postgresql/1[5-8]/bin/postgres' | tail -n 1) || true
    if [[ -z $server ]]; then
      install_packages postgresql
      server=$(compgen -G '/usr/lib/postgresql/1[5-8]/bin/postgres' | tail -n 1) || {
        echo "pgexact needs PostgreSQL 15 to 18: install one, or set PG_CONFIG." >&2
        exit 1
      }
    fi
    pg_major=$(cut -d / -f 5 <<<"$server")
    need "postgresql-server-dev-$pg_major" test -e "/usr/include/postgresql/$pg_major/server/fmgr.h"
    PG_CONFIG=${server%/*}/pg_config
  fi
  PG_CONFIG=$(command -v "$PG_CONFIG")
  export PG_CONFIG
  pg_major=$("$PG_CONFIG" --version | grep -oE '[0-9]+' | sed -n 1p)
}

need_build_tools() {
  need g++ command -v "$CXX"
  need make command -v make
  need cmake command -v cmake
  need libhwy-dev has_header hwy/highway.h
  need libboost-dev has_header boost/interprocess/mapped_region.hpp
  need opencl-c-headers has_header CL/cl.h
  need libvulkan-dev has_header vulkan/vulkan_raii.hpp
  need glslang-tools command -v glslangValidator
  find_postgres
}

# need_python MODULE...: sets PYTHON to an interpreter that has them.
need_python() {
  local modules
  modules=$(IFS=, && echo "$*")
  for PYTHON in "${PYTHON:-python3}" /usr/bin/python3; do
    if "$PYTHON" -c "import $modules" 2>/dev/null; then return; fi
  done
  install_packages "${@/#/python3-}"
}

# Makes psycopg 3.2 or later importable by $PYTHON. Debian 12 packages 3.1, so it comes from PyPI, into
# a folder on PYTHONPATH: a virtual environment would hide the interpreter's other modules.
need_psycopg() {
  local check='from psycopg import RawCursor' folder
  if "$PYTHON" -c "$check" 2>/dev/null; then return; fi
  folder=$repo/build-psycopg/$("$PYTHON" -c 'import sys; print(sys.implementation.cache_tag)')
  PYTHONPATH=$folder:$PYTHONPATH
  if "$PYTHON" -c "$check" 2>/dev/null; then return; fi
  need python3-pip "$PYTHON" -m pip --version
  echo "Installing psycopg in $folder" >&2
  "$PYTHON" -m pip install -q --upgrade --target "$folder" 'psycopg[binary]>=3.2'
}

# use_virtualenv FOLDER REQUIREMENTS: sets PYTHON to an environment with those packages from PyPI.
use_virtualenv() {
  need python3-venv python3 -c 'import ensurepip'
  [[ -e $1/bin/pip ]] || python3 -m venv "$1"
  "$1/bin/pip" install -q --disable-pip-version-check -r "$2"
  PYTHON=$repo/$1/bin/python
}

# cache_folder NAME: prints the path of a folder that all checkouts share. It is outside the home
# folder, since root's clusters run as another user.
cache_folder() {
  local folder=${TMPDIR:-/var/tmp}/pgexact-$EUID-$1
  if [[ -e $folder && ! -O $folder ]]; then
    echo "$folder belongs to another user" >&2
    return 1
  fi
  echo "$folder"
}

# conda_prefix NAME FILE PACKAGE...: prints a folder with these packages from conda-forge, which are
# installed unless it has that file.
conda_prefix() {
  local prefix
  prefix=$(cache_folder "$1") || return
  if [[ ! -e $prefix/$2 ]]; then
    echo "Installing ${*:3} from conda-forge in $prefix" >&2
    (use_virtualenv build-conda-env scripts/conda-requirements.txt && umask 022 &&
      "$PYTHON" -m harness.conda "$prefix" "${@:3}") >&2 || return
  fi
  echo "$prefix"
}

# Runs a build step, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || {
    echo "$output" >&2
    exit 1
  }
}

# Builds in $BUILD and installs under $stage, a temporary folder.
build_into_stage() {
  BUILD=${BUILD:-build-$pg_major}
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  echo "Building for PostgreSQL $pg_major in $BUILD" >&2
  (umask 022 && quietly make CC="$CC" CXX="$CXX" BUILD="$BUILD" DESTDIR="$stage" install)
}

# Completes $stage with links to the rest of the server's files. PostgreSQL finds its files relative
# to its programs, so the real installation stays untouched.
link_server() {
  local bindir directory
  bindir=$("$PG_CONFIG" --bindir)
  cp "$bindir"/{postgres,initdb,pg_ctl,pg_rewind} "$stage$bindir"
  for directory in "$bindir" "$("$PG_CONFIG" --pkglibdir)" "$("$PG_CONFIG" --sharedir)"; do
    cp -rsn "$directory/." "$stage$directory" 2>/dev/null || true # -n fails in some versions
  done
  chmod -R a+rX "$stage"
  export PGEXACT_BINDIR=$stage$bindir PGEXACT_SERVER_CONF=$stage/server.conf
  # conda's servers never relocate, but from version 18 a server can be told where to look.
  touch "$PGEXACT_SERVER_CONF"
  if ((pg_major >= 18)); then
    echo "dynamic_library_path = '$stage$("$PG_CONFIG" --pkglibdir)'
extension_control_path = '$stage$("$PG_CONFIG" --sharedir)'" >"$PGEXACT_SERVER_CONF"
  fi
}

build_and_stage() {
  build_into_stage
  link_server
}

# After build_and_stage: builds programs that are not installed.
build_targets() { quietly cmake --build "$BUILD" --parallel "$(nproc)" --target "$@"; }
