#!/bin/sh
# Usage: dist.sh VERSION LDFLAGS OS/ARCH...
# Writes one release archive for each platform, and their checksums, to dist/.
set -eu
version=$1 ldflags=$2
shift 2
for platform; do
	name=muster-$version-${platform%/*}-${platform#*/}
	rm -rf "dist/$name"
	mkdir -p "dist/$name"
	GOOS=${platform%/*} GOARCH=${platform#*/} test/progress.sh "$name" -ldflags "$ldflags" -o "dist/$name/" ./cmd/...
	cp -R LICENSE README.md doc manifests "dist/$name"
	rm "dist/$name"/manifests/*.go
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/$name"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi | tee SHA256SUMS
