#!/bin/sh
# Stands first on a check's PATH as cargo, go, ctest and meson, which take no options from the environment. It has
# their tests go on past a failure and print their names. If $BIB_TESTS lists names, only those tests run.
tool=${0##*/}
PATH=${PATH%%"${0%/*}":*}${PATH#*"${0%/*}":}
names=${BIB_TESTS:-}
unset BIB_TESTS
pattern="^($(printf %s "$names" | tr ' ' '|'))\$"

# shellcheck disable=SC2086 # Each name is one word, with no wildcard in it.
case "$tool ${1:-}" in
"cargo test")
  shift
  for word; do
    shift
    case $word in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$word" ;; esac
  done
  set -- --no-fail-fast "$@"
  case " $* " in *" -- "*) set -- test "$@" $names ;; *) set -- test "$@" ${names:+--} $names ;; esac
  ;;
"go test")
  shift
  set -- test -v ${names:+"-run=$pattern"} "$@"
  ;;
"meson test") set -- "$@" $names ;;
ctest*) set -- "$@" ${names:+-R "$pattern"} ;;
esac
exec "$tool" "$@"
