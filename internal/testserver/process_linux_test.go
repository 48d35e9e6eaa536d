package testserver

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestNothingOutlivesAKilledParent(t *testing.T) {
	if os.Getenv("TESTSERVER_PARENT") != "" {
		dir, err := TempDir("orphan")
		Check(t, err)
		cmd := exec.Command("sleep", "600")
		cmd.Stdout = os.Stdout
		child, err := StartChild(cmd)
		Check(t, err)
		fmt.Println(dir)
		t.Fatal(child.Wait())
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TESTSERVER_PARENT=1")
	reader, writer, err := os.Pipe()
	Check(t, err)
	defer reader.Close()
	cmd.Stdout = writer
	parent, err := StartChild(cmd)
	Check(t, err)
	Check(t, writer.Close())
	deadline := time.Now().Add(Patience)
	Check(t, reader.SetReadDeadline(deadline))
	line, err := bufio.NewReader(reader).ReadString('\n')
	Check(t, err)
	dir := strings.TrimSpace(line)
	_, err = os.Stat(dir)
	Check(t, err)

	parent.Kill()
	if _, err := io.ReadAll(reader); err != nil { // the pipe ends when its last writer, the child, does
		t.Errorf("the child lives on: %v", err)
	}
	for ; err == nil; _, err = os.Stat(dir) {
		if time.Now().After(deadline) {
			t.Fatalf("%s is still there", dir)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
