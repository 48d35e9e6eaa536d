//go:build peers

package wire

import (
	"bytes"
	"slices"
	"testing"
	"time"

	chgo "github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"

	"millrace/internal/testserver"
)

const peerRevision = 54460 // one that all three speak

// BenchmarkPeers times each client from its own filled columns to the bytes of one block.
// Filling is not timed. ch-go builds its dictionaries in this step; the other two do while filling.
func BenchmarkPeers(b *testing.B) {
	data := sample(b)
	run := func(name string, encode func(out *bytes.Buffer)) {
		b.Run(name, func(b *testing.B) {
			var out bytes.Buffer
			encode(&out) // sizes the buffers
			b.ReportAllocs()
			for b.Loop() {
				out.Reset()
				encode(&out)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*data.Rows), "ns/row")
			checkWithPeer(b, out.Bytes(), data.Rows)
		})
	}

	conn := newConn(nil, Options{Revision: peerRevision})
	run("millrace", func(out *bytes.Buffer) {
		conn.socket.Conn = recording{heard: func(p []byte) { out.Write(p) }}
		testserver.Check(b, conn.send(func() { conn.writeData(data) }))
		out.Next(2) // the packet's code and table name
	})

	numbers, texts, kinds, lists := new(chgo.ColUInt64), new(chgo.ColStr), new(chgo.ColStr).LowCardinality(), new(chgo.ColStr).LowCardinality().Array()
	block := &proto.Block{ServerContext: &column.ServerContext{Revision: peerRevision, Timezone: time.UTC}}
	for _, c := range data.Columns {
		testserver.Check(b, block.AddColumn(c.Name, column.Type(c.Type)))
	}
	for n := range data.Rows {
		row := n % blockRows
		text, kind, list := sentence[:20+row%30], words[row%len(words)], words[:row%4]
		numbers.Append(uint64(row))
		texts.Append(text)
		kinds.Append(kind)
		lists.Append(list)
		testserver.Check(b, block.Append(uint64(row), text, kind, list))
	}
	input := []chgo.InputColumn{{Name: "a", Data: numbers}, {Name: "b", Data: texts}, {Name: "c", Data: kinds}, {Name: "d", Data: lists}}
	var buffer chgo.Buffer
	run("ch-go", func(out *bytes.Buffer) {
		w := chgo.NewWriter(out, &buffer)
		header := chgo.Block{Info: chgo.BlockInfo{BucketNum: -1}, Columns: len(input), Rows: data.Rows}
		testserver.Check(b, header.WriteBlock(w, peerRevision, input))
		_, err := w.Flush()
		testserver.Check(b, err)
	})
	run("clickhouse-go", func(out *bytes.Buffer) {
		buffer.Reset()
		testserver.Check(b, block.Encode(&buffer, peerRevision))
		out.Write(buffer.Buf)
	})
}

// checkWithPeer has ch-go read a block back.
func checkWithPeer(b *testing.B, encoded []byte, rows int) {
	numbers, texts, kinds, lists := new(chgo.ColUInt64), new(chgo.ColStr), new(chgo.ColStr).LowCardinality(), new(chgo.ColStr).LowCardinality().Array()
	results := chgo.Results{{Name: "a", Data: numbers}, {Name: "b", Data: texts}, {Name: "c", Data: kinds}, {Name: "d", Data: lists}}
	testserver.Check(b, new(chgo.Block).DecodeBlock(chgo.NewReader(bytes.NewReader(encoded)), peerRevision, results))
	for n := range rows {
		row := n % blockRows
		if numbers.Row(n) != uint64(row) || texts.Row(n) != sentence[:20+row%30] || kinds.Row(n) != words[row%len(words)] ||
			!slices.Equal(lists.Row(n), words[:row%4]) {
			b.Fatalf("row %d reads back otherwise", n)
		}
	}
}
