# Installs what is missing, saying so, and builds. Sourced from the repository's root.

build_packages=(g++ cmake ninja-build curl ca-certificates libboost-dev libcli11-dev libfmt-dev
  nlohmann-json3-dev libdw-dev prometheus-cpp-dev libcivetweb-dev libcurl4-openssl-dev zlib1g-dev)
test_packages=(libgtest-dev libgmock-dev libbenchmark-dev librapidcheck-dev python3)
packaging_packages=(git file dpkg-dev pkg-config)

tools=$PWD/build/tools
export PATH=$PATH:$tools/usr/bin

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "This needs root, and there is no sudo. Run it as root, then try again: $*" >&2
    return 1
  fi
}

update_package_lists() {
  [[ -n ${lists_updated:-} ]] || as_root apt-get update -qq
  lists_updated=yes
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. It needs the likes of: $*"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing: ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack_program PROGRAM PACKAGE...: from the first of the packages that exists. It is unpacked and
# not installed, since installing a server would start it as a service.
unpack_program() {
  local program=$1 package
  command -v "$program" >/dev/null && return
  shift
  for package; do
    command -v apt-get >/dev/null || break
    [[ -n $(apt-cache madison "$package") ]] || update_package_lists
    [[ -n $(apt-cache madison "$package") ]] || continue
    echo "Unpacking $package into build/tools, for $program"
    mkdir -p "$tools"
    (cd "$tools" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package" &&
      dpkg -x "$package"_*.deb . && rm "$package"_*.deb)
    return
  done
  echo "Please install $program." >&2
  return 1
}

# install_from_conda_forge PROGRAM [PACKAGE...]: for what Debian does not have.
install_from_conda_forge() {
  command -v "$1" >/dev/null && return
  if ! command -v micromamba >/dev/null; then
    echo "Please install $1, or micromamba so that this script can." >&2
    return 1
  fi
  local packages=("${2:-$1}" "${@:3}")
  echo "Installing ${packages[*]} from conda-forge into build/tools"
  micromamba create -y -q -p "$tools/conda/$1" -c conda-forge "${packages[@]}" >/dev/null
  mkdir -p "$tools/usr/bin"
  ln -sfr "$tools/conda/$1/bin/$1" "$tools/usr/bin/"
}

# Debian has no scikit-build-core, CuPy or recent PyTorch. Without micromamba, their tests skip.
prepare_python() {
  install_packages "${packaging_packages[@]}"
  local environment=$tools/conda/python python=/usr/bin/python3
  if [[ -n ${PYTHON:-} ]]; then
    python=$(command -v "$PYTHON")
  elif command -v micromamba >/dev/null; then
    python=$environment/bin/python
    if [[ ! -e $environment/ready ]]; then
      echo "Installing Python, PyTorch for CPUs, CuPy and CCCL from conda-forge into build/tools"
      micromamba create -y -q -p "$environment" -c conda-forge python=3.12 numpy pytest pip \
        scikit-build-core 'pytorch>=2.11=cpu_generic*' cupy-core 'cccl>=3.1' >/dev/null
      touch "$environment/ready"
    fi
    CMAKE_ARGS="-DPINLEDGER_OTHER_CCCL=$environment/include/cccl ${CMAKE_ARGS:-}"
  else
    install_packages python3-dev python3-numpy python3-pytest
  fi
  # CMake would keep the headers of whichever Python an earlier build found, and then find none.
  CMAKE_ARGS="-U_Python_* -DPython_EXECUTABLE=$python ${CMAKE_ARGS:-}"
  CMAKE_ARGS+=" -DCMAKE_REQUIRE_FIND_PACKAGE_Python=${PINLEDGER_TEST_NO_SKIPS:+ON}"
}

# Debian's clang-tidy 14 also runs every check over the system's headers, which takes most of its time.
install_linters() {
  install_packages "${build_packages[@]}" "${test_packages[@]}" git clang-format mypy
  install_from_conda_forge clang-tidy-22 clang-tools=22 clang-22
  install_from_conda_forge ruff
}

# configure PRESET [options of CMake]. CMAKE_ARGS holds further options.
configure() {
  # shellcheck disable=SC2086
  cmake --preset "$@" --log-level=NOTICE ${CMAKE_ARGS:-} >/dev/null
}

# build PRESET [TARGET...]
build() {
  configure "$1"
  cmake --build --preset "$1" ${2:+--target "${@:2}"}
}
