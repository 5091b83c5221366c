#!/usr/bin/env bash
# Builds an archive of the last commit for each platform, and their checksums, in FOLDER. It needs Go, git, tar and zip.
# The version is the commit's tag, such as v1.2.0, or else the pseudo-version that Go makes from the commit.
set -euo pipefail

if [ $# != 1 ]; then
	echo "usage: scripts/release.sh FOLDER" >&2
	exit 2
fi
mkdir -p "$1"
out=$(cd "$1" && pwd)
if [ -n "$(ls -A "$out")" ]; then
	echo "$1 is not empty; name a new folder." >&2
	exit 1
fi
cd "$(dirname "$0")/.."
git diff --quiet HEAD || echo "warning: changes that are not committed are left out" >&2

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git -c advice.detachedHead=false clone --quiet . "$scratch/source"
cd "$scratch/source"
mkdir "$scratch/archives" "$scratch/completions"
export CGO_ENABLED=0

build() { go build -trimpath -buildvcs=true -ldflags=-s -o "$1/" ./cmd/generate; }

# licences prints the licence and notices of Go, and of each module that is linked in.
licences() {
	{
		echo "Go $(go env GOROOT)"
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/generate | sort -u
	} | while read -r module folder; do
		printf '\n==== %s\n\n' "$module"
		if ! find "$folder/" -maxdepth 1 -type f \( -iname 'LICEN[SC]E*' -o -iname 'COPYING*' -o -iname 'NOTICE*' \) -exec cat {} + | grep ''; then
			echo "There is no licence in $folder." >&2
			exit 1
		fi
	done
}

build "$scratch"
version=$("$scratch/generate" --version | awk '{print $NF}')
for shell in bash:generate.bash zsh:_generate fish:generate.fish powershell:generate.ps1; do
	"$scratch/generate" completion "${shell%:*}" >"$scratch/completions/${shell#*:}"
done

for GOOS in linux darwin windows; do
	for GOARCH in amd64 arm64; do
		export GOOS GOARCH
		name=lockstep-$version-$GOOS-$GOARCH
		build "$scratch/$name"
		cp -R LICENSE README.md docs "$scratch/completions" "$scratch/$name"
		licences >"$scratch/$name/THIRD-PARTY-LICENSES"
		if [ "$GOOS" = windows ]; then
			(cd "$scratch" && zip -qr "archives/$name.zip" "$name")
		else
			tar -czf "$scratch/archives/$name.tar.gz" -C "$scratch" "$name"
		fi
	done
done

cd "$scratch/archives"
if command -v sha256sum >/dev/null; then sha256sum lockstep-*; else shasum -a 256 lockstep-*; fi >SHA256SUMS
mv lockstep-* SHA256SUMS "$out"
ls "$out"
