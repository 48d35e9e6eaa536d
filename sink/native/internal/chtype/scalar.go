package chtype

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/batch"
)

// The server stores dates and times outside these bounds, then shows them as others.
const (
	firstDay, lastDay = -25567, 120529 // 1900-01-01, 2299-12-31
	secondsPerDay     = 86400
	longestTime       = 1000*3600 - 1 // 999:59:59
)

var plain = map[string]batch.Type{
	"Bool":     {Kind: batch.Bool, Width: 1},
	"Int8":     {Kind: batch.Int, Width: 1},
	"Int16":    {Kind: batch.Int, Width: 2},
	"Int32":    {Kind: batch.Int, Width: 4},
	"Int64":    {Kind: batch.Int, Width: 8},
	"Int128":   {Kind: batch.Int, Width: 16},
	"Int256":   {Kind: batch.Int, Width: 32},
	"UInt8":    {Kind: batch.UInt, Width: 1},
	"UInt16":   {Kind: batch.UInt, Width: 2},
	"UInt32":   {Kind: batch.UInt, Width: 4},
	"UInt64":   {Kind: batch.UInt, Width: 8},
	"UInt128":  {Kind: batch.UInt, Width: 16},
	"UInt256":  {Kind: batch.UInt, Width: 32},
	"BFloat16": {Kind: batch.Float, Width: 2},
	"Float32":  {Kind: batch.Float, Width: 4},
	"Float64":  {Kind: batch.Float, Width: 8},
	"Date":     {Kind: batch.Date, Width: 2, Max: math.MaxUint16},
	"Date32":   {Kind: batch.Date, Width: 4, Min: firstDay, Max: lastDay},
	"Time":     {Kind: batch.Time, Width: 4, Min: -longestTime, Max: longestTime},
	"UUID":     {Kind: batch.UUID, Width: 16},
	"IPv4":     {Kind: batch.IPv4, Width: 4},
	"IPv6":     {Kind: batch.IPv6, Width: 16},
}

func (p Parser) scalar(head string, args []string) (*batch.Type, error) {
	if t, ok := plain[head]; ok && args == nil {
		return &t, nil
	}
	switch head {
	case "String":
		return &batch.Type{Kind: batch.String, Prefixed: p.Prefixed}, nil
	case "JSON":
		return &batch.Type{Kind: batch.JSON, Prefixed: true, ObjectsOnly: true}, nil
	case "FixedString":
		width, err := number(args, 0, 1, 1<<24)
		return &batch.Type{Kind: batch.FixedString, Width: width}, err
	case "Decimal":
		return decimal(args)
	case "Enum8":
		return enum(1, args)
	case "Enum16":
		return enum(2, args)
	case "DateTime":
		zone, err := p.zone(args)
		return &batch.Type{Kind: batch.Timestamp, Width: 4, Max: math.MaxUint32, Zone: zone}, err
	case "DateTime64":
		t, err := ticks(batch.Timestamp, args, firstDay*secondsPerDay, (lastDay+1)*secondsPerDay)
		if err == nil {
			t.Zone, err = p.zone(args[1:])
		}
		return t, err
	case "Time64":
		t, err := ticks(batch.Time, args, 0, longestTime+1)
		t.Min = -t.Max
		return t, err
	}
	if strings.HasPrefix(head, "Interval") { // a count of the unit that the name ends in
		return &batch.Type{Kind: batch.Int, Width: 8}, nil
	}
	return nil, errUnknown
}

func number(args []string, i, lowest, highest int) (int, error) {
	if i >= len(args) {
		return 0, errUnknown
	}
	n, err := strconv.Atoi(args[i])
	if err != nil || n < lowest || n > highest {
		return 0, errUnknown
	}
	return n, nil
}

func decimal(args []string) (*batch.Type, error) {
	precision, err := number(args, 0, 1, 76)
	if err != nil {
		return nil, err
	}
	width := 4
	for _, most := range []int{9, 18, 38} {
		if precision > most {
			width *= 2
		}
	}
	scale, err := number(args, 1, 0, precision)
	return &batch.Type{Kind: batch.Decimal, Width: width, Precision: precision, Scale: scale}, err
}

// ticks returns a type for the fractions of a second from first up to end.
func ticks(kind batch.Kind, args []string, first, end int64) (*batch.Type, error) {
	scale, err := number(args, 0, 0, 9)
	perSecond := int64(math.Pow10(scale))
	t := &batch.Type{Kind: kind, Width: 8, Scale: scale, Min: first * perSecond, Max: math.MaxInt64}
	if end <= math.MaxInt64/perSecond {
		t.Max = end*perSecond - 1
	}
	return t, err
}

func (p Parser) zone(args []string) (*time.Location, error) {
	if len(args) == 0 {
		return p.Zone, nil
	}
	name, _, ok := CutQuoted(args[0])
	if !ok {
		return nil, errUnknown
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("time zone %.100q is not known here", name)
	}
	return zone, nil
}

func enum(width int, args []string) (*batch.Type, error) {
	t := &batch.Type{Kind: batch.Enum, Width: width, Numbered: true}
	for _, arg := range args {
		name, rest, ok := CutQuoted(arg)
		n, err := strconv.ParseInt(strings.TrimPrefix(rest, " = "), 10, 8*width)
		if !ok || err != nil {
			return nil, errUnknown
		}
		t.Labels = append(t.Labels, batch.Label{Name: name, Number: int32(n)})
	}
	if t.Labels == nil {
		return nil, errUnknown
	}
	// The lowest number is the server's default.
	slices.SortFunc(t.Labels, func(a, b batch.Label) int { return cmp.Compare(a.Number, b.Number) })
	return t, nil
}
