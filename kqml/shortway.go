package kqml

import (
	"math"
	"reflect"
	"strconv"
	"unsafe"

	"github.com/bondkqml/bond/internal/syntax/fields"
)

// A shortWay writes a field of one of the commonest types straight from memory, which takes half
// as long as reaching it by reflection.
type shortWay uint8

const (
	noShortWay shortWay = iota
	shortString
	shortInt
	shortInt64
	shortFloat64
	shortBool
	shortStrings
)

var shortWays = map[reflect.Type]shortWay{
	reflect.TypeFor[string]():   shortString,
	reflect.TypeFor[int]():      shortInt,
	reflect.TypeFor[int64]():    shortInt64,
	reflect.TypeFor[float64]():  shortFloat64,
	reflect.TypeFor[bool]():     shortBool,
	reflect.TypeFor[[]string](): shortStrings,
}

func shortWayOf(f fields.Field) shortWay {
	if len(f.Pointers) > 0 || f.Has("omitempty") {
		return noShortWay
	}
	return shortWays[f.Type]
}

// append leaves it to the general way to explain a failure.
func (way shortWay) append(dst []byte, p unsafe.Pointer) (_ []byte, ok bool) {
	var err error
	switch way {
	case shortString:
		dst, err = appendString(dst, *(*string)(p))
	case shortInt:
		dst = strconv.AppendInt(dst, int64(*(*int)(p)), 10)
	case shortInt64:
		dst = strconv.AppendInt(dst, *(*int64)(p), 10)
	case shortFloat64:
		dst, err = appendFloat(dst, *(*float64)(p), 64)
	case shortBool:
		dst = strconv.AppendBool(dst, *(*bool)(p))
	case shortStrings:
		dst, err = appendStrings(dst, *(*[]string)(p))
	}
	return dst, err == nil
}

func appendStrings(dst []byte, list []string) (_ []byte, err error) {
	dst = append(dst, '(')
	for i, s := range list {
		if i > 0 {
			dst = append(dst, ' ')
		}
		dst, err = appendString(dst, s)
		if err != nil {
			return dst, err
		}
	}
	return append(dst, ')'), nil
}

// appendShortDecimal writes a positive number of at most three decimal places, as most that people
// type are. No two such texts give the same float, so one that reads back is also the shortest.
func appendShortDecimal(dst []byte, f float64) (_ []byte, ok bool) {
	const scale = 1000
	scaled := math.Floor(f*scale + 0.5)
	if f <= 0 || scaled >= 1e15 || scaled/scale != f {
		return dst, false
	}
	digits := uint64(scaled)
	dst = strconv.AppendUint(dst, digits/scale, 10)
	fraction := digits % scale
	if fraction != 0 {
		dst = append(dst, '.')
	}
	for ; fraction != 0; fraction = fraction * 10 % scale {
		dst = append(dst, '0'+byte(fraction*10/scale))
	}
	return dst, true
}
