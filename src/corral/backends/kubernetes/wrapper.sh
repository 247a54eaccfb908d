# Runs a task's command in its pod. wrapper.py puts the corral_* values and processes.sh above this text.
# All names begin with corral_, since any other may be a variable of the job.

exec 3>&2 2>/dev/null
eval "set -- $CORRAL_COMMAND"
unset CORRAL_COMMAND CORRAL_WRAPPER
corral_told='' corral_begun='' corral_clock='' corral_setsid=''

corral_system() { (PATH=/usr/bin:/bin:$PATH && exec "$@"); }
corral_nap() { corral_system sleep "$1" || corral_system sleep 1; }
corral_now() { corral_system date +%s; }
corral_say() { printf 'corral: %s\n' "$*" >&3; }

corral_tell() {
  echo "$*" >"$corral_last_words"
  printf '\n%s %s\n' "$corral_mark" "$*" >&3
}

corral_read_orders() {
  corral_go='' corral_until=''
  read -r corral_go corral_until <"$corral_orders"
}

# A visitor's shell has no parent here, and ends only when it is hung up on.
corral_end_one() {
  read -r corral_rest <"/proc/$1/stat"
  kill -TERM "$1"
  case $corral_terminal:${corral_rest##*') '} in yes:* | :?' 0 '*) kill -HUP "$1" ;; esac
  kill -CONT "$1"
}

corral_on_term() {
  corral_woken=yes
  [ -z "$corral_told" ] || return 0
  corral_told=yes
  [ -z "$corral_begun" ] || corral_each corral_end_one
}

corral_wait_for_all() {
  corral_end=$(($(corral_now) + $1))
  while corral_each : && [ "$(corral_now)" -le $corral_end ]; do corral_nap 0.1; done
}

corral_wait_for_go() {
  corral_end=$(($(corral_now) + corral_patience))
  while corral_read_orders; [ "$corral_go" != go ] && [ -z "$corral_told" ]; do
    [ "$(corral_now)" -le $corral_end ] || { corral_tell gave-up; exit 125; }
    corral_nap 0.1
  done
}

# A command started with & would be deaf to Ctrl-C and have no input, and one in the foreground would hold up the
# traps. So it runs in the foreground of an orphan, which passes its exit code through a pipe.
corral_start() {
  corral_system mkfifo "$corral_pipe" || { corral_say "The image lacks mkfifo, or $corral_pipe is closed to it."; exit 126; }
  exec 4<>"$corral_pipe" 5<"$corral_pipe"
  corral_system rm -f "$corral_pipe"
  [ -n "$corral_terminal" ] || corral_setsid=$(PATH=/usr/bin:/bin command -v setsid) # `kill 0` must spare the wrapper
  corral_begun=yes
  (
    read -r corral_parent corral_rest </proc/self/stat
    (
      trap : TERM HUP INT QUIT USR1 USR2
      $corral_setsid /bin/sh -c 'kill -KILL $1; shift; exec 2>&3 3>&- 4>&- 5<&-; exec "$@"' sh "$corral_parent" "$@"
      echo $? >&4
    )
    :
  )
  exec 4>&-
}

# A peer has failed, and the hold may end while this command still runs.
corral_watch_hold() {
  while corral_read_orders; [ -z "$corral_until" ] || [ "$(corral_now)" -lt "$corral_until" ]; do corral_nap 1; done
  kill -TERM $$
  corral_nap 2
  corral_each kill -KILL
}

corral_stay() {
  corral_at=$(corral_now) corral_own=''
  [ "$corral_code" = 0 ] || corral_own=$((corral_at + corral_keep))
  corral_nap 0.1
  corral_tell kept "$corral_code" "$corral_at"
  corral_grace=1
  while corral_read_orders; corral_end=${corral_until:-$corral_own}; [ -z "$corral_told" ]; do
    [ -z "$corral_end" ] || [ "$(corral_now)" -lt "$corral_end" ] || break
    corral_nap 0.5
  done
}

trap corral_on_term TERM
trap corral_woken=yes HUP INT QUIT USR1 USR2
[ -z "$corral_terminal" ] || trap corral_woken=yes TSTP

[ -z "$corral_waits" ] || corral_wait_for_go
[ -z "$corral_told" ] || exit 143
if [ -n "${CORRAL_WORKDIR-}" ]; then
  [ -d "$CORRAL_WORKDIR" ] || corral_system mkdir -p "$CORRAL_WORKDIR"
  cd "$CORRAL_WORKDIR" || { corral_say "The folder $CORRAL_WORKDIR cannot be entered."; exit 126; }
fi

corral_start "$@"
[ -z "$corral_keep" ] || { corral_watch_hold >/dev/null 3>&- & corral_clock=$!; }
until corral_woken=''; read -r corral_code <&5; do
  [ -n "$corral_woken" ] || { corral_code=137; break; }
done
[ -z "$corral_clock" ] || kill -KILL $corral_clock

corral_read_orders
if [ -n "$corral_keep" ] && [ -z "$corral_told" ] && [ "$corral_code$corral_after_success$corral_until" != 0 ]; then
  corral_stay
elif [ -z "$corral_told" ]; then
  for corral_turn in 1 2 3 4 5 6 7 8 9 10; do corral_each : || break; corral_nap 0.1; done # for a `tee` to finish
fi
corral_on_term
corral_wait_for_all "$corral_grace"
exit "$corral_code"
