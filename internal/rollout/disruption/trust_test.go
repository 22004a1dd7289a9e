package disruption

import "testing"

func TestANewCAIsForeseenToRestartTheRuntime(t *testing.T) {
	for path, want := range map[string]Disruption{
		"/usr/local/share/ca-certificates/corp.crt":    DisruptRestart,
		"/etc/pki/ca-trust/source/anchors/corp.pem":    DisruptRestart,
		"/etc/pki/ca-trust/source/blocklist/other.pem": DisruptNone,
	} {
		if got := Level(DefaultPolicy().ForeseenActions([]Change{{Kind: File, Op: Add, Path: path}}, Runtimes())); got != want {
			t.Errorf("%s: got %v, want %v", path, got, want)
		}
	}
}
