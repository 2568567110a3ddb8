package shape

import (
	"reflect"
	"sync"

	"github.com/bondkqml/bond/internal/syntax/fields"
)

// This file tells monitoring which names the program has tagged as secret.

// SecretOption marks a secret in a field's tag.
const SecretOption = "secret"

// secretNamesByType holds the []string of each reflect.Type that has been asked about.
var secretNamesByType sync.Map

// SecretNames returns the names of the fields that are tagged secret, at any depth of a type.
// The caller must not change them.
func SecretNames(t reflect.Type) []string {
	if secrets, known := secretNamesByType.Load(t); known {
		return secrets.([]string)
	}
	secrets := appendSecretNames(nil, t, map[reflect.Type]bool{})
	secretNamesByType.Store(t, secrets)
	return secrets
}

func appendSecretNames(secrets []string, t reflect.Type, seen map[reflect.Type]bool) []string {
	if seen[t] {
		return secrets
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return appendSecretNames(secrets, t.Elem(), seen)
	case reflect.Struct:
		all, _ := fields.Of(t) // A type with faulty fields has no text form to show.
		for _, f := range all {
			if f.Has(SecretOption) {
				secrets = append(secrets, f.Name)
			} else {
				secrets = appendSecretNames(secrets, f.Type, seen)
			}
		}
	default:
	}
	return secrets
}
