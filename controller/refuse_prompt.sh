#!/bin/sh
# ssh runs this, as SSH_ASKPASS, in place of asking a person. BatchMode would do, but it does not
# reach the second ssh that a ProxyJump starts.

# "Touch your security key" is a notice, and needs no answer.
[ "$SSH_ASKPASS_PROMPT" = none ] && exit 0

printf '%s' "$1" >"$ORCA_PROMPT_FILE"
# End the ssh that asked. It would take our silence for an empty password and send that three
# times, which gets an address banned. If it has died already, our parent is a bystander.
case $(ps -o comm= -p "$PPID") in
ssh | */ssh) kill "$PPID" ;;
esac
exit 1
