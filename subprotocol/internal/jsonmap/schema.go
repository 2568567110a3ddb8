package jsonmap

// A Schema is a plain JSON schema: each has one type, and none refers to another. Some models take no more.
type Schema struct {
	Type        string `json:"type,omitempty"`
	Description string `json:"description,omitempty"`
	Format      string `json:"format,omitempty"`
	Encoding    string `json:"contentEncoding,omitempty"`

	Enum  []string  `json:"enum,omitempty"`
	AnyOf []*Schema `json:"anyOf,omitempty"`
	Items *Schema   `json:"items,omitempty"`

	Properties map[string]*Schema `json:"properties,omitzero"`
	Required   []string           `json:"required,omitempty"`
	Others     *Schema            `json:"additionalProperties,omitempty"`
}

// InputSchema describes what [Type.ToKQML] takes.
func (t *Type) InputSchema() *Schema { return t.schema(true) }

// OutputSchema describes what [Type.ToJSON] gives.
func (t *Type) OutputSchema() *Schema { return t.schema(false) }

func (t *Type) schema(isInput bool) *Schema {
	switch t.Kind {
	case Any:
		return &Schema{Description: "Any JSON value."}
	case Integer, Number, Boolean:
		return &Schema{Type: string(t.Kind)}
	case Bytes:
		return &Schema{Type: "string", Encoding: "base64"}
	case Duration:
		return &Schema{Type: "string", Description: `A duration, such as "1m30s".`}
	case Time:
		return &Schema{Type: "string", Format: "date-time"}
	case Optional:
		return &Schema{AnyOf: []*Schema{t.Elem.schema(isInput), {Type: "null"}}}
	case List:
		return &Schema{Type: "array", Items: t.Elem.schema(isInput)}
	case Map:
		if t.hasTextKeys() {
			return &Schema{Type: "object", Others: t.Elem.schema(isInput)}
		}
		either := &Schema{AnyOf: []*Schema{t.Key.schema(isInput), t.Elem.schema(isInput)}}
		return &Schema{Type: "array", Items: &Schema{Type: "array", Description: "A key and its value.", Items: either}}
	case Record:
		return t.recordSchema(isInput)
	default:
		return &Schema{Type: "string"}
	}
}

// recordSchema needs no null for an optional field, as that is left out.
func (t *Type) recordSchema(isInput bool) *Schema {
	s := &Schema{Type: "object", Properties: map[string]*Schema{}}
	for _, f := range t.Fields {
		if t.hides(f.Name) && !isInput {
			continue
		}
		shown := f.Type
		for shown.Kind == Optional && !f.Required {
			shown = shown.Elem
		}
		property := shown.schema(isInput)
		if f.Doc != "" && shown.Kind == Duration {
			property.Description = f.Doc + " " + property.Description
		} else if f.Doc != "" {
			property.Description = f.Doc
		}
		s.Properties[f.JSONName] = property
		if f.Required && isInput {
			s.Required = append(s.Required, f.JSONName)
		}
	}
	return s
}
