#!/bin/sh
# Usage: unchanged.sh COMMAND...
# Runs a generator, and fails if it changes a file.
set -eu
sums() { find apis manifests doc -type f -exec cksum {} + | sort -k3; }
before=$(sums)
"$@"
after=$(sums)
if [ "$before" != "$after" ]; then
	echo "These generated files were out of date, and have been rewritten:" >&2
	printf '%s\n%s\n' "$before" "$after" | sort | uniq -u | cut -d' ' -f3 | sort -u >&2
	exit 1
fi
