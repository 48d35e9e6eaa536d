package convert

import (
	"strconv"

	"millrace/batch"
	"millrace/convert/internal/kernel"
	"millrace/sources"
)

// fillFromEnvelope fills a column whose values come from outside the record's
// fields. A file has no envelope, so there it fills only constants and raw records.
func (b *Builder) fillFromEnvelope(column int, data []byte, messages *sources.Messages) {
	source, origins := b.Sources[column], b.Result.Block.Origins
	b.cells, b.text = b.cells[:0], b.text[:0]
	switch {
	case source.Kind == FromConstant, source.Kind == FromTopic && messages != nil:
		if b.text = append(b.text, source.Text...); source.Kind == FromTopic {
			b.text = append(b.text[:0], messages.Topic...)
		}
		for range origins {
			b.cells = append(b.cells, kernel.Cell{Size: uint32(len(b.text))})
		}
	case source.Kind == FromRaw:
		for _, origin := range origins {
			b.cells = append(b.cells, spanCell(sources.Span{Start: origin.Start, End: origin.End}, false))
		}
	case source.Kind > FromTopic && messages != nil:
		for _, origin := range origins {
			b.cells = append(b.cells, b.envelopeCell(column, messages, origin))
		}
	default:
		return
	}
	if source.Kind != FromRaw && source.Kind != FromKey && source.Kind != FromHeader {
		b.text = kernel.Pad(b.text)
		data = b.text
	}
	b.Fill(column, kernel.Input{Data: data}, b.cells)
}

func spanCell(span sources.Span, null bool) kernel.Cell {
	if null {
		return kernel.Cell{Size: kernel.Null}
	}
	return kernel.Cell{Start: span.Start, Size: span.End - span.Start}
}

// envelopeCell returns a cell in the chunk for a key or a header, and in b.text for the rest.
func (b *Builder) envelopeCell(column int, messages *sources.Messages, origin batch.Origin) kernel.Cell {
	source, message := &b.Sources[column], &messages.List[origin.Record]
	headers := messages.Headers[message.FirstHeader:message.EndHeader]
	start := len(b.text)
	switch source.Kind {
	case FromKey:
		if message.NullKey && !b.Schema.Fields[column].Type.HoldsNull() {
			return kernel.Cell{Size: kernel.Absent} // most topics have no keys
		}
		return spanCell(message.Key, message.NullKey)
	case FromHeader:
		for i := len(headers) - 1; i >= 0; i-- { // Kafka's clients take the last too
			if string(headers[i].Name.Of(messages.Data)) == source.Text {
				return spanCell(headers[i].Value, headers[i].NullValue)
			}
		}
		return kernel.Cell{Size: kernel.Absent}
	case FromHeaders:
		b.text = appendHeaders(b.text, messages.Data, headers)
	case FromPartition:
		b.text = strconv.AppendInt(b.text, int64(messages.Partition), 10)
	case FromOffset:
		b.text = strconv.AppendInt(b.text, message.Offset, 10)
	default:
		if message.UnixMilli < 0 { // the producer gave none
			return kernel.Cell{Size: kernel.Absent}
		}
		b.text = strconv.AppendInt(b.text, message.UnixMilli, 10)
	}
	return kernel.Cell{Start: uint32(start), Size: uint32(len(b.text) - start)}
}

func appendHeaders(dst, data []byte, headers []sources.Header) []byte {
	dst = append(dst, '{')
	for i, header := range headers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(kernel.AppendJSONString(dst, header.Name.Of(data)), ':')
		if header.NullValue {
			dst = append(dst, "null"...)
		} else {
			dst = kernel.AppendJSONString(dst, header.Value.Of(data))
		}
	}
	return append(dst, '}')
}
