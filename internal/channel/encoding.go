package channel

import (
	"encoding/binary"
	"errors"
	"reflect"
)

// Between a supervisor and its guest, which are one program, a message is just its exported fields in
// order. A number is a varint; a string, list, map or pointer is a count and that many elements.
// JSON and gob first compile each type, which would cost a start a millisecond.

var errMalformed = errors.New("a message is malformed")

func marshal(message any) ([]byte, error) {
	return appendValue(make([]byte, 0, 256), reflect.ValueOf(message)), nil
}

func appendValue(to []byte, v reflect.Value) []byte {
	count := func(n int) { to = binary.AppendUvarint(to, uint64(n)) }
	switch kind := v.Kind(); {
	case v.CanInt():
		return binary.AppendUvarint(to, uint64(v.Int()))
	case v.CanUint():
		return binary.AppendUvarint(to, v.Uint())
	case (kind == reflect.Bool || kind == reflect.Pointer) && v.IsZero():
		count(0)
	case kind == reflect.Bool:
		count(1)
	case kind == reflect.Pointer:
		count(1)
		return appendValue(to, v.Elem())
	case kind == reflect.String:
		count(v.Len())
		return append(to, v.String()...)
	case kind == reflect.Slice || kind == reflect.Array:
		count(v.Len())
		for i := range v.Len() {
			to = appendValue(to, v.Index(i))
		}
	case kind == reflect.Map:
		count(v.Len())
		for entries := v.MapRange(); entries.Next(); {
			to = appendValue(appendValue(to, entries.Key()), entries.Value())
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() {
				to = appendValue(to, field)
			}
		}
	default:
		panic("channel: bug: a message cannot hold a " + kind.String())
	}
	return to
}

// unmarshal fills a message that is still zero. No type of message may contain itself.
func unmarshal(data []byte, message any) error {
	d := decoder{rest: data, room: mostDecoded}
	if d.fill(reflect.ValueOf(message).Elem()); d.failed || len(d.rest) > 0 {
		return errMalformed
	}
	return nil
}

type decoder struct {
	rest   []byte
	failed bool
	room   uint64
}

// mostDecoded bounds the memory that the elements of a message take. One of a byte may take eighty.
const mostDecoded = 4 * MaxMessage

// number gives zero from the first failure on.
func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// count refuses more elements of a size than there are bytes left, or than there is room for.
func (d *decoder) count(size uintptr) int {
	n := d.number()
	if n > uint64(len(d.rest)) || n*uint64(size) > d.room {
		d.rest, d.failed = nil, true
		return 0
	}
	d.room -= n * uint64(size)
	return int(n)
}

func (d *decoder) fill(v reflect.Value) {
	fresh := func(kind reflect.Type) reflect.Value {
		value := reflect.New(kind).Elem()
		d.fill(value)
		return value
	}
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(int64(d.number()))
	case v.CanUint():
		v.SetUint(d.number())
	case kind == reflect.Bool:
		v.SetBool(d.number() != 0)
	case kind == reflect.Pointer:
		if d.number() != 0 {
			v.Set(fresh(v.Type().Elem()).Addr())
		}
	case kind == reflect.String:
		n := d.count(1)
		v.SetString(string(d.rest[:n]))
		d.rest = d.rest[n:]
	case kind == reflect.Slice || kind == reflect.Array:
		n := d.count(v.Type().Elem().Size())
		if kind == reflect.Slice {
			v.Grow(n)
			v.SetLen(n)
		}
		d.failed = d.failed || n != v.Len()
		for i := range v.Len() {
			d.fill(v.Index(i))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range d.count(v.Type().Key().Size() + v.Type().Elem().Size()) {
			v.SetMapIndex(fresh(v.Type().Key()), fresh(v.Type().Elem()))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() {
				d.fill(field)
			}
		}
	default:
		d.failed = true
	}
}
