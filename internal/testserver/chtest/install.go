package chtest

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"millrace/internal/testserver"
)

// Version names a ClickHouse build.
type Version string

// The builds that can be installed.
const (
	Current Version = "26.7"  // chDB from npm; the default
	Newest  Version = "26.9"  // chDB from PyPI
	Oldest  Version = "18.16" // Debian's server, for version negotiation
)

//go:embed chdb/main.go
var launcherSource []byte

// launcher builds the chdb command, once for each edit of its source.
func launcher() (string, error) {
	sum := sha256.Sum256(launcherSource)
	dir, err := testserver.Install(fmt.Sprintf("chdb-launcher-%x", sum[:4]), func(dir string) error {
		return testserver.GoBuild("millrace/internal/testserver/chtest/chdb", filepath.Join(dir, "chdb"))
	})
	return filepath.Join(dir, "chdb"), err
}

func currentLibrary() (string, error) {
	pkg := "@chdb/lib-" + runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	if runtime.GOOS == "linux" {
		pkg += "-gnu"
	}
	dir, err := testserver.Install("chdb-26.7.3", func(dir string) error {
		_, err := testserver.Run(dir, "npm", "install", "--ignore-scripts", "--no-audit", "--prefix", dir, pkg+"@26.7.3-stable.1")
		return err
	})
	return filepath.Join(dir, "node_modules", pkg, "libchdb.so"), err
}

// localWords returns the words that stand for `clickhouse local`.
func localWords() ([]string, error) {
	library, err := currentLibrary()
	if err != nil {
		return nil, err
	}
	program, err := launcher()
	return []string{program, library}, err
}

const listen = "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP"

// The PyPI build exports no C entry point. This call of its Python module also runs `clickhouse local`,
// which finds config.xml in the working directory.
const pythonServer = `from chdb import _chdb; _chdb.query("` + listen + `", "TabSeparated", path="data")`

// serverCommand installs a version and says how to start it in a folder that holds config.xml.
func serverCommand(version Version) (words, env []string, err error) {
	switch version {
	case Current:
		words, err = localWords()
		return append(words, "--config-file=config.xml", "--path=data", "--query", listen), nil, err
	case Newest:
		root, err := testserver.Install("chdb-26.9.0", func(dir string) error {
			_, err := testserver.Run(dir, "python3", "-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--target", dir, "chdb-core==26.9.0")
			return err
		})
		return []string{"python3", "-c", pythonServer}, []string{"PYTHONPATH=" + root}, err
	case Oldest:
		root, err := testserver.InstallDebian("clickhouse-18.16", "clickhouse-server")
		words = []string{filepath.Join(root, "usr/sbin/clickhouse-server"), "--config-file=config.xml"}
		return words, []string{testserver.DebianLibraries(root)}, err
	}
	return nil, nil, fmt.Errorf("no build of ClickHouse %s", version)
}

// LocalCommand returns `clickhouse local` 26.7 with the given arguments, not yet started.
// It exits 0 even if its query fails: pass what it wrote on standard error to LocalError.
func LocalCommand(args ...string) (*exec.Cmd, error) {
	words, err := localWords()
	if err != nil {
		return nil, err
	}
	return exec.Command(words[0], append(words[1:], args...)...), nil
}

// LocalError returns the failure, if any, in what `clickhouse local` wrote on standard error.
func LocalError(stderr string) error {
	if strings.Contains(stderr, "Code: ") {
		return fmt.Errorf("clickhouse local: %s", strings.TrimSpace(stderr))
	}
	return nil
}

// Local runs `clickhouse local` 26.7 and returns its output. It reads and writes every
// ClickHouse format, which makes it an oracle and a source of test files.
func Local(args ...string) (string, error) {
	cmd, err := LocalCommand(args...)
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	child, err := testserver.StartChild(cmd)
	if err != nil {
		return "", err
	}
	if err := child.Wait(); err != nil {
		return "", fmt.Errorf("clickhouse local: %w: %s", err, &stderr)
	}
	return stdout.String(), LocalError(stderr.String())
}
