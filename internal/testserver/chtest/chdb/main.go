// Command chdb runs `clickhouse local` from chDB, ClickHouse's own embedded build.
//
//	chdb LIBRARY [ARGUMENT...]
//
// It is a program of its own so that test binaries load no C library.
package main

import (
	"log"
	"os"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
)

// ClickHouse recurses deeply, so it gets the main thread and its large stack.
func init() { runtime.LockOSThread() }

func main() {
	log.SetFlags(0)
	library, err := purego.Dlopen(os.Args[1], purego.RTLD_LAZY)
	if err != nil {
		log.Fatal(err)
	}
	var (
		run          func(argc int32, argv **byte) uintptr
		resultError  func(result uintptr) string
		resultBuffer func(result uintptr) *byte
		resultLength func(result uintptr) uintptr
	)
	purego.RegisterLibFunc(&run, library, "chdb_query_cmdline")
	purego.RegisterLibFunc(&resultError, library, "chdb_result_error")
	purego.RegisterLibFunc(&resultBuffer, library, "chdb_result_buffer")
	purego.RegisterLibFunc(&resultLength, library, "chdb_result_length")

	var argv []*byte
	for _, arg := range append([]string{"clickhouse"}, os.Args[2:]...) {
		argv = append(argv, &append([]byte(arg), 0)[0])
	}
	result := run(int32(len(argv)), &append(argv, nil)[0])
	if message := resultError(result); message != "" {
		log.Fatal(message)
	}
	if _, err := os.Stdout.Write(unsafe.Slice(resultBuffer(result), resultLength(result))); err != nil {
		log.Fatal(err)
	}
}
