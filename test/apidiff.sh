#!/bin/sh
# Usage: apidiff.sh check|record
# Compares the exported Go API with the last release's, or records it as the release's.
set -eu
released=test/fixtures/released/api
module=$(go list -m)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# Each package has a file of its own, since apidiff's module mode would also store the commands and internal packages.
record() {
	packages=$(go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./...)
	for package in $(echo "$packages" | grep -Ev '/internal(/|$)'); do
		file=$scratch/api${package#"$module"}.export
		mkdir -p "$(dirname "$file")"
		bin/apidiff -w "$file" "$package"
		gzip -9n "$file"
	done
	rm -rf "$released"
	cp -R "$scratch/api" "$released"
}

# apidiff succeeds whatever it finds, so its output decides.
check() {
	files=$(cd "$released" && find . -name '*.export.gz' | sort)
	status=0
	for file in ${files:?no release is recorded}; do
		package=$module${file#.}
		package=${package%.export.gz}
		gzip -dc "$released/$file" >"$scratch/old"
		if ! changes=$(bin/apidiff -incompatible "$scratch/old" "$package") || [ -n "$changes" ]; then
			printf '%s is not compatible with the last release\n%s\n' "$package" "$changes" >&2
			status=1
		fi
	done
	return $status
}

case ${1-} in
check | record) "$1" ;;
*) echo "usage: $0 check|record" >&2 && exit 2 ;;
esac
