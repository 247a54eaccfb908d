# blaunch [-n] [-u HOST_FILE | -z "HOST..." | HOST] [-use-login-shell | -no-shell] COMMAND [ARGUMENT]...
# blaunch.py puts corral_own above this text. All names begin with corral_, since the job's variables are passed on.

set -f
corral_fail() { printf 'blaunch: %s\n' "$*" >&2; exit 2; }
corral_quote() { printf "'%s' " "$(printf %sx "$1" | sed "s/'/'\\\\''/g")" | sed "\$s/x' \$/' /"; }

corral_slots='' corral_all='' corral_name=''
for corral_word in $LSB_MCPU_HOSTS; do
  [ -n "$corral_name" ] || { corral_name=$corral_word corral_all="$corral_all $corral_word"; continue; }
  while [ "$corral_word" -gt 0 ]; do corral_slots="$corral_slots $corral_name" corral_word=$((corral_word - 1)); done
  corral_name=''
done

# Open MPI drops all of a name from its first dot on.
corral_find() {
  case $1 in localhost | "$(uname -n)") corral_host=$corral_own; return ;; esac
  for corral_host in $corral_all; do case $corral_host in "$1" | "$1".*) return ;; esac; done
  return 1
}

corral_is_host() {
  corral_find "$1" && return
  case $1 in *[!A-Za-z0-9_.-]*) return 1 ;; esac
  ! command -v "$1" >/dev/null
}

corral_hosts='' corral_named='' corral_input=yes corral_shell=plain
while [ $# -gt 0 ]; do
  case $1 in
    --) shift; break ;;
    -n) corral_input='' ;;
    -no-shell | -use-login-shell) corral_shell=$1 ;;
    -u | -z)
      [ $# -gt 1 ] || corral_fail "option requires an argument -- ${1#-}"
      [ -z "$corral_named" ] || corral_fail "give only one of -u, -z and a host."
      corral_named=yes corral_hosts=$2
      [ "$1" = -z ] || corral_hosts=$(sed 's/^[[:space:]]*//; s/[#[:space:]].*//' "$2") || corral_fail "$2 cannot be read."
      corral_word=$1
      shift
      while [ "$corral_word" = -z ] && [ $# -gt 2 ] && corral_find "$2"; do corral_hosts="$corral_hosts $2"; shift; done
      ;;
    -[ilop]) [ $# -lt 2 ] || shift ;; # launchers pass the options of ssh, and LSF ignores them
    -[ilop]?*) ;;
    -*[!46AaCKkqTtXxY]*) corral_fail "Corral does not support the option $1." ;;
    -*) ;;
    *) [ -z "$corral_named" ] && [ $# -gt 1 ] && corral_is_host "$1" || break; corral_named=yes corral_hosts=$1 ;;
  esac
  shift
done
[ $# -gt 0 ] || corral_fail "give a command."
[ -n "$corral_named" ] || corral_hosts=$corral_slots
corral_count=0
for corral_name in $corral_hosts; do
  corral_find "$corral_name" || corral_fail "$corral_name is not a host of this job, which has:$corral_all"
  [ "$corral_host" = "$corral_own" ] || [ -x "$CORRAL_SCRATCH/.ssh/bin/ssh" ] ||
    corral_fail "the job's hosts are pods, and reaching $corral_name takes ssh. Install openssh-server and openssh-client in the image."
  corral_count=$((corral_count + 1))
done
[ $corral_count != 0 ] || corral_fail "give a host."

# As with ssh, the words are joined into a line for a shell. That would tear apart the script of `sh -c`.
case $corral_shell:${1##*/}:${2-}:${3-} in
  -no-shell:* | *:*sh:-*c:[!\'\"]*) corral_line=$(for corral_word; do corral_quote "$corral_word"; done) ;;
  *) corral_line=$* ;;
esac
if [ "$corral_shell" = -use-login-shell ]; then corral_shell='-l -c'; else corral_shell=-c; fi

# What describes the caller's task stays here, since the target has its own.
corral_variables=$(
  [ "${RANK-}" != "$CORRAL_INDEX" ] || unset RANK
  [ "${PET_NODE_RANK-}" != "$CORRAL_INDEX" ] || unset PET_NODE_RANK
  unset CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES CORRAL_ROLE CORRAL_INDEX CORRAL_NODE CORRAL_SCRATCH HOSTNAME OLDPWD
  unset SSH_ORIGINAL_COMMAND
  export -p
)
corral_folder=$(corral_quote "$PWD")
corral_line="{ cd $corral_folder|| { mkdir -p $corral_folder&& cd $corral_folder; }; } 2>/dev/null
exec \"\$(command -v bash || echo /bin/sh)\" $corral_shell $(corral_quote "$corral_line")"

corral_run() {
  corral_find "$1"
  if [ "$corral_host" = "$corral_own" ]; then
    LSF_PM_TASKID=$2 exec /bin/sh -c "$corral_line"
  fi
  exec "$CORRAL_SCRATCH/.ssh/bin/ssh" "$corral_host" "$corral_variables
export LSF_PM_TASKID=$2
$corral_line"
}

[ -n "$corral_input" ] || exec </dev/null
[ $corral_count != 1 ] || corral_run $corral_hosts 1
exec 3<&0
corral_count=0 corral_started='' corral_code=0
trap 'kill $corral_started 2>/dev/null; exit 143' TERM INT HUP
for corral_name in $corral_hosts; do
  corral_count=$((corral_count + 1))
  corral_run "$corral_name" $corral_count <&3 3<&- &
  corral_started="$corral_started $!"
  exec 3</dev/null # only the first gets the input
done
for corral_word in $corral_started; do
  wait "$corral_word"
  corral_ended=$?
  [ $corral_code != 0 ] || corral_code=$corral_ended
done
exit $corral_code
