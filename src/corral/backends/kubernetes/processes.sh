# Finds a task's processes from inside its container. The pod's containers share their process ids, but each has a
# root mount of its own. The wrapper's shells are those whose last argument is its name.

corral_each() {
  read -r corral_ours corral_rest </proc/self/mountinfo || return
  corral_found=1
  for corral_path in /proc/[0-9]*; do
    read -r corral_theirs corral_rest <"$corral_path/mountinfo" && [ "$corral_theirs" = "$corral_ours" ] || continue
    corral_rest=
    read -r corral_rest <"$corral_path/cmdline"
    case $corral_rest in /bin/sh*corral-wrapper) continue ;; esac
    corral_found=0
    "$@" "${corral_path#/proc/}"
  done
  return $corral_found
}
