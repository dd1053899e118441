// Package version says which Muster this is.
package version

import "runtime/debug"

// release is set by the linker. It is apart from Kubernetes' own version, from which feature gates take their defaults.
var release string

// String is the release, or the module's version, or "dev".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
