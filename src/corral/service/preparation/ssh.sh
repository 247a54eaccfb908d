# Starts a task's SSH server, and writes the wrappers of ssh, scp and sftp. ssh.py puts the corral_* values
# above this text. Only a barrier can make it fail.

set +eu
jobs_path=$PATH system_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
PATH=$system_path:$PATH
folder=$CORRAL_SCRATCH/.ssh
patience=1200 # seconds for a peer to come up, which may first have to pull its image

say() { printf 'corral: %s\n' "$*" >&2; }
for_shell() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }
for_ssh() { printf '"%s"' "$(printf %s "$1" | sed 's/["\\]/\\&/g')"; }
is_name() { case $1 in *[a-z]*) ;; *) return 1 ;; esac; } # of a pod, which has its addresses and ports to itself
first_of() { for path; do [ -f "$path" ] && [ -x "$path" ] && echo "$path" && return; done; }

# A session gets what the command starts with, whatever the login shell has made of it.
write_entry() {
  (PATH=$jobs_path; unset TERM SSH_CLIENT SSH_CONNECTION SSH_TTY SSH_AUTH_SOCK SSH_ORIGINAL_COMMAND; export -p) \
    >"$folder/enter"
  cat >>"$folder/enter" <<END
umask $usual_umask
cd $(for_shell "$PWD") || exit
shell=\$(command -v bash || echo /bin/sh)
case \${SSH_ORIGINAL_COMMAND-} in
  '') exec $as_root "\$shell" ;;
  'corral-barrier '*) : >"\$CORRAL_SCRATCH/.ssh/met.\${SSH_ORIGINAL_COMMAND#* }" ;;
  *) exec $as_root "\$shell" -c "\$SSH_ORIGINAL_COMMAND" ;;
esac
END
}

# Root's sshd changes to other accounts. A container of an engine without subordinate ids has only the one, so there
# sshd runs as an ordinary user of a user namespace, and each session becomes root again in another.
choose_account() {
  unshare=/usr/bin/unshare id=64999
  user=$(id -un 2>/dev/null) || { fault="the job's account has no name in /etc/passwd"; return 1; }
  if [ "$(id -u)" != 0 ]; then
    case $(getent passwd "$user" 2>/dev/null) in
      */nologin | */false) fault="the account $user has no login shell"; return 1 ;;
    esac
  elif [ "$(cat /proc/self/setgroups 2>/dev/null)" != deny ]; then
    mkdir -p /run/sshd /var/run/sshd 2>/dev/null && chmod 755 /run/sshd /var/run/sshd 2>/dev/null
    [ -z "$corral_own_etc" ] || sed -i 's/^root:![^:]*/root:*/' /etc/shadow 2>/dev/null # sshd refuses a locked account
  elif [ -n "$corral_own_etc" ] && $unshare --map-user=$id --map-group=$id $unshare -r /bin/sh -c : 2>/dev/null; then
    user=corral-ssh as_user="$unshare --map-user=$id --map-group=$id" as_root="$unshare -r"
    echo "$user:*:$id:$id::/:/bin/sh" >>/etc/passwd
  else
    fault="the task has a single user id, and sshd needs more. Give the engine's account a range in /etc/subuid"
    return 1
  fi
}

start_server() {
  sshd=$(first_of /usr/sbin/sshd /usr/local/sbin/sshd "$(command -v sshd)")
  [ -n "$sshd" ] || { fault="$corral_place has no sshd. Install the package openssh-server"; return 1; }
  choose_account || return
  printf %s "$corral_host_key" >"$folder/host_key"
  printf '%s\n' "${corral_roles:+$corral_peer_public}" "$corral_guests" >"$folder/authorized_keys"
  write_entry
  sftp=$(first_of /usr/lib/openssh/sftp-server /usr/libexec/openssh/sftp-server /usr/lib/ssh/sftp-server)
  cat >"$folder/sshd_config" <<END
Port $corral_port
$(is_name "$corral_address" || echo "ListenAddress $corral_address")
HostKey $(for_ssh "$folder/host_key")
PidFile $(for_ssh "$folder/pid")
AuthorizedKeysFile $(for_ssh "$without_tokens/authorized_keys")
AuthenticationMethods publickey
AllowUsers $user
PermitRootLogin yes
StrictModes no
PermitUserRC no
PrintMotd no
UseDNS no
MaxStartups 2000
ForceCommand exec /bin/sh $(for_shell "$folder/enter")
${sftp:+Subsystem sftp $sftp}
END
  $as_user "$sshd" -f "$folder/sshd_config" -E "$folder/log" </dev/null >/dev/null 2>>"$folder/log" && return
  fault="sshd did not start ($(tail -n 1 "$folder/log"))"
  return 1
}

# The names and ports of the peers, and a section of ssh_config for each. Sections for their bare addresses are kept
# apart, since the machine's own sshd has that address too.
list_peers() {
  options="  User $user
  IdentityFile $(for_ssh "$without_tokens/peer_key")
  IdentitiesOnly yes
  HostKeyAlias corral-job
  UserKnownHostsFile $(for_ssh "$without_tokens/known_hosts")
  CheckHostIP no
  BatchMode yes
  ConnectionAttempts $patience
  LogLevel ERROR"
  names='' ports='' pairs='' addresses=''
  for role in $corral_roles; do
    eval "rest=\$CORRAL_PEERS_$role,"
    index=0
    while [ -n "$rest" ]; do
      address=${rest%%,*} rest=${rest#*,}
      eval "port=\${CORRAL_PEER_${role}_${index}_PORT_ssh%%,*}"
      alias='' && is_name "$address" && alias=${address%:*}
      printf 'Host %s\n  HostName %s\n  Port %s\n%s\n' "$role-$index${alias:+ $alias}" "${address%:*}" "$port" "$options"
      case "$addresses " in *" ${address%:*} "*) ;; *) addresses="$addresses ${address%:*}" ;; esac
      names="$names $role-$index" ports="$ports ${alias:-$port}" pairs="$pairs $role-$index:${alias:-$port}" index=$((index + 1))
    done
  done >"$folder/config"
  if [ -n "$corral_own_etc" ] && [ -f /etc/ssh/ssh_config ] && [ -w /etc/ssh/ssh_config ]; then
    cat "$folder/config" >>/etc/ssh/ssh_config # for `corral exec`, and for programs that know where ssh is
  fi
  for address in $addresses; do printf 'Host %s\n%s\n' "$address" "$options"; done >>"$folder/config"
}

# A job that was submitted from another has that one's wrappers on its PATH, and they go when it ends.
real_program() { (PATH=$(printf %s "$jobs_path:$system_path" | sed 's|[^:]*/\.ssh/bin:||g') && command -v "$1"); }

# One try at a peer. If it answers, each of the two notes that the other has been up.
write_greeting() {
  cat >"$folder/greet" <<END
$(for_shell "$real_ssh") -F $(for_shell "$folder/config") -n -o ConnectionAttempts=1 -o ConnectTimeout=20 "\$1" \\
  corral-barrier $CORRAL_ROLE-$CORRAL_INDEX && : >$(for_shell "$folder")/"met.\$1"
END
}

# A call that names no peer goes to the real program as it is, with the user's own settings and keys. A peer that has
# been up, and does not restart, is not waited for again.
write_wrapper() {
  real=$(real_program "$1") || return
  cat >"$folder/wrapper" <<END
#!/bin/sh
for word; do
  word=\${word%%:*} && word=\${word##*@}
  case '$names$ports ' in *" \${word#-[pP]} "*) ;; *) continue ;; esac
  for pair in $pairs; do case :\$pair: in *":\${word#-[pP]}:"*) peer=\${pair%:*} ;; esac; done
  case ' ${fault:+$corral_alike} ' in *" \${peer%-*} "*)
    echo "corral: \$peer cannot be reached with ssh:" $(for_shell "$fault.") >&2; exit 255 ;;
  esac
  case ' $corral_restarting ' in *" \${peer%-*} "*) ;; *)
    [ ! -e $(for_shell "$folder")/"met.\$peer" ] || set -- -o ConnectionAttempts=1 "\$@" ;;
  esac
  [ "\$2" = ConnectionAttempts=1 ] || case \$(/bin/sh $(for_shell "$folder/greet") "\$peer" 2>&1) in *refused*)
    echo "corral: \$peer has not started yet, or has ended. $1 waits up to $((patience / 60)) minutes for it." >&2 ;;
  esac
  exec $(for_shell "$real") -F $(for_shell "$folder/config") "\$@"
done
exec $(for_shell "$real") "\$@"
END
  chmod 700 "$folder/wrapper" && mv "$folder/wrapper" "$folder/bin/$1"
}

# A peer that has come here is up, and knows that this task is. So none waits for one that has passed and ended.
meet_peers() {
  [ -z "$fault" ] || { say "sshbarrier cannot be passed without SSH."; return 1; }
  deadline=$(($(date +%s) + corral_barrier))
  for name in $names; do
    [ "$name" != "$CORRAL_ROLE-$CORRAL_INDEX" ] || continue
    until [ -e "$folder/met.$name" ] || /bin/sh "$folder/greet" "$name" 2>/dev/null; do
      [ "$(date +%s)" -lt "$deadline" ] || { say "$name did not answer ssh in $corral_barrier seconds."; return 1; }
      sleep 1
    done
  done
}

start() {
  usual_umask=$(umask) fault='' as_user='' as_root='' user=root
  umask 077
  mkdir -p "$folder/bin"
  without_tokens=$(printf %s "$folder" | sed 's/%/%%/g')
  start_server
  if [ -n "$corral_roles" ]; then
    printf %s "$corral_peer_key" >"$folder/peer_key"
    echo "corral-job $corral_host_public" >"$folder/known_hosts"
    list_peers
    real_ssh=$(real_program ssh)
    write_greeting
    write_wrapper scp
    write_wrapper sftp
    write_wrapper ssh || fault=${fault:-"$corral_place has no ssh. Install the package openssh-client"}
  fi
  [ -z "$fault" ] || [ -n "$corral_quiet" ] || say "This task has no SSH: $fault."
  [ "$corral_barrier" = 0 ] || meet_peers
}

start
