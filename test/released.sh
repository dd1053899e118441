#!/bin/sh
# Usage: released.sh COMMIT FOLDER
# Writes the scheduler and the manifests of an earlier commit to a folder. In a checkout that lacks the commit, it
# writes nothing and succeeds.
set -eu
commit=$1 out=$2 top=$PWD
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
	echo "This checkout lacks commit $commit, so the upgrade test will be skipped."
	exit
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git archive -o "$scratch/source.tar" "$commit"
cd "$scratch"
tar -xf source.tar
"$top/test/progress.sh" "muster-$commit" -ldflags '-s -w' -o release/ ./cmd/muster-scheduler
rm manifests/*.go
mv manifests release
cd "$top"
mkdir -p "$(dirname "$out")"
mv "$scratch/release" "$out"
