// Package testserver runs real servers for the tests, the demo and the benchmark, with no Docker.
//
// This package holds what all servers need: installing, child processes, ports, a fault proxy
// and certificates. The servers themselves are in chtest, pgtest, kafkatest and s3test.
//
// Everything listens on loopback and keeps its data in a temporary folder. Neither a child
// nor its folder outlives the program that started it, even after a panic, so tests need no TestMain.
package testserver

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// CacheDir returns the folder that keeps installed servers between runs:
// $MILLRACE_CACHE, or millrace in the user's cache directory.
func CacheDir() (string, error) {
	if dir := os.Getenv("MILLRACE_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "millrace"), err
}

// Install returns the cache folder called name, after calling fill on it if no earlier run finished doing so.
// Programs that ask at the same time wait for one another.
func Install(name string, fill func(dir string) error) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	return installIn(cache, name, fill)
}

// InstallForAll is Install for a server that will not run as root. Its user cannot enter
// root's home, so root installs it in the system's cache directory.
func InstallForAll(name string, fill func(dir string) error) (string, error) {
	if os.Geteuid() == 0 && os.Getenv("MILLRACE_CACHE") == "" {
		return installIn("/var/cache/millrace", name, fill)
	}
	return Install(name, fill)
}

func installIn(cache, name string, fill func(dir string) error) (string, error) {
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()

	// A marker rather than a rename, because conda packages remember where they were installed.
	marker := filepath.Join(dir, ".installed")
	if _, err := os.Stat(marker); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	fmt.Fprintf(os.Stderr, "installing %s into %s\n", name, cache)
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}

// Run runs a program in dir and returns its standard output. A failure carries all that it printed.
func Run(dir, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return Output(cmd)
}

// Output is Run for a command that is already set up.
func Output(cmd *exec.Cmd) (string, error) {
	if cmd.Err != nil {
		return "", fmt.Errorf("%s is needed; install it and put it on PATH: %w", cmd.Args[0], cmd.Err)
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", filepath.Base(cmd.Path), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// Conda returns the fill, for Install, that puts a package of conda-forge in the subfolder env.
func Conda(pkg string) func(dir string) error {
	return func(dir string) error {
		_, err := Run(dir, "micromamba", "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge", pkg)
		return err
	}
}

// InstallDebian unpacks Debian packages, and whichever of their dependencies the machine lacks, into
// the cache folder called name. It needs no root, starts no service and leaves the system's packages alone.
func InstallDebian(name string, packages ...string) (string, error) {
	return InstallForAll(name, func(dir string) error {
		lists, archives := filepath.Join(dir, "apt", "lists"), filepath.Join(dir, "apt", "archives")
		for _, folder := range []string{lists, archives} {
			if err := os.MkdirAll(filepath.Join(folder, "partial"), 0o755); err != nil {
				return err
			}
		}
		apt := func(args ...string) error {
			private := []string{
				"-qq", "-o", "Debug::NoLocking=1", "-o", "Dir::State::Lists=" + lists,
				"-o", "Dir::Cache=" + filepath.Join(dir, "apt"), "-o", "Dir::Cache::Archives=" + archives,
			}
			_, err := Run(dir, "apt-get", append(private, args...)...)
			return err
		}
		if err := apt("update"); err != nil {
			return err
		}
		download := []string{"install", "--download-only", "--reinstall", "--no-install-recommends"}
		if err := apt(append(download, packages...)...); err != nil {
			return err
		}
		debs, _ := filepath.Glob(filepath.Join(archives, "*.deb"))
		for _, deb := range debs {
			if _, err := Run(dir, "dpkg-deb", "--extract", deb, dir); err != nil {
				return err
			}
		}
		return os.RemoveAll(filepath.Join(dir, "apt"))
	})
}

// DebianLibraries returns the environment entry that lets programs unpacked by InstallDebian find their libraries.
func DebianLibraries(dir string) string {
	var folders []string
	for _, pattern := range []string{"lib/*-linux-gnu", "usr/lib/*-linux-gnu", "usr/lib/clickhouse"} {
		found, _ := filepath.Glob(filepath.Join(dir, pattern))
		folders = append(folders, found...)
	}
	return "LD_LIBRARY_PATH=" + strings.Join(folders, ":")
}
