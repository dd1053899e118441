#!/bin/sh
# Usage: progress.sh NAME GO-BUILD-ARGUMENTS...
# Runs go build and shows that it is alive: a first build of Kubernetes takes minutes.
name=$1
shift
echo "Building $name"
{ go build -v "$@" 2>&1; echo "exit $?"; } | {
	count=0
	while IFS= read -r line; do
		case $line in
		"exit "*) exit "${line#exit }" ;;
		"go: downloading "*) echo "  ${line#go: }" ;;
		*" "*) echo "$line" >&2 ;;
		*)
			count=$((count + 1))
			[ $((count % 50)) -ne 0 ] || echo "  $name: $count packages compiled"
			;;
		esac
	done
	exit 1
}
