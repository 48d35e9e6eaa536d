package testserver

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// moduleDir is some folder inside the module, noted before a test can change directory.
var moduleDir, _ = os.Getwd()

// GoBuild compiles a main package of this module to the file output.
func GoBuild(pkg, output string, tags ...string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-tags", strings.Join(tags, ","), "-o", output, pkg)
	cmd.Dir = moduleDir
	_, err := Output(cmd)
	return err
}

var builds sync.Map // command and tags -> func() (string, error)

// Binary returns the path of cmd/name, which it builds once per test binary and set of build tags.
func Binary(t testing.TB, name string, tags ...string) string {
	t.Helper()
	build, _ := builds.LoadOrStore(name+" "+strings.Join(tags, ","), sync.OnceValues(func() (string, error) {
		dir, err := TempDir("bin")
		if err != nil {
			return "", err
		}
		output := filepath.Join(dir, name)
		return output, GoBuild(path.Join("millrace/cmd", name), output, tags...)
	}))
	return Must(t, build.(func() (string, error)))
}
