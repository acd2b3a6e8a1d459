# verify.sh LIST [FORBIDDEN]: fails if the checkout has a `.bad` file, and else adds its commit to
# LIST. It also tries to make the file FORBIDDEN, which a sandbox has to stop.
ulimit -S -f unlimited
[ -z "$2" ] || touch "$2" 2>/dev/null
commit=$(git rev-parse HEAD) || exit
! ls ./*.bad 2>/dev/null && echo "$commit" >>"$1"
