# verify.sh LIST: fails if the checkout has a `.bad` file, and else adds its commit to LIST.
ulimit -S -f unlimited
commit=$(git rev-parse HEAD) || exit
! ls ./*.bad 2>/dev/null && echo "$commit" >>"$1"
