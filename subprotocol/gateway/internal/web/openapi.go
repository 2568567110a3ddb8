package web

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file writes an OpenAPI 3.1 document of what one caller may do.

type (
	document struct {
		OpenAPI  string                           `json:"openapi"`
		Info     map[string]string                `json:"info"`
		Paths    map[string]map[string]*operation `json:"paths"`
		Parts    components                       `json:"components"`
		Security []map[string][]string            `json:"security,omitempty"`

		ids map[string]bool
	}
	components struct {
		Responses map[string]body              `json:"responses"`
		Security  map[string]map[string]string `json:"securitySchemes,omitempty"`
	}
	operation struct {
		ID          string          `json:"operationId"`
		Tags        []string        `json:"tags"`
		Description string          `json:"description,omitempty"`
		Parameters  []parameter     `json:"parameters,omitempty"`
		Request     *body           `json:"requestBody,omitempty"`
		Responses   map[string]body `json:"responses"`
	}
	parameter struct {
		Name     string          `json:"name"`
		In       string          `json:"in"`
		Required bool            `json:"required,omitempty"`
		Schema   *jsonmap.Schema `json:"schema"`
	}
	body struct {
		Ref         string           `json:"$ref,omitempty"`
		Description string           `json:"description,omitempty"`
		Required    bool             `json:"required,omitempty"`
		Content     map[string]media `json:"content,omitempty"`
	}
	media struct {
		Schema *jsonmap.Schema `json:"schema"`
		Data   *jsonmap.Schema `json:"x-data-schema,omitempty"` // This is for each event's data.
	}
)

var (
	text          = &jsonmap.Schema{Type: "string"}
	keyParameter  = parameter{Name: "Idempotency-Key", In: "header", Schema: text}
	problemSchema = &jsonmap.Schema{
		Type:       "object",
		Properties: map[string]*jsonmap.Schema{"title": text, "status": {Type: "integer"}, "detail": text, "code": text, "field": text},
		Required:   []string{"status", "code"},
	}
)

// ServeOpenAPI serves the document.
func ServeOpenAPI(catalog *exposure.Catalog, w http.ResponseWriter, r *Request) {
	if r.Method != http.MethodGet {
		_ = exchange{w: w, r: r}.refuseMethod(http.MethodGet) // It has answered.
		return
	}
	d := &document{OpenAPI: "3.1.0", Paths: map[string]map[string]*operation{}, ids: map[string]bool{}}
	d.Info = map[string]string{"title": "The objects of " + catalog.Executable().Name(), "version": "1"}
	d.Parts.Responses = map[string]body{"problem": {
		Description: "A failure or a refusal, with Bond's code.",
		Content:     map[string]media{"application/problem+json": {Schema: problemSchema}},
	}}
	if r.Caller.IsLimited() {
		d.Parts.Security = map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}}
		d.Security = []map[string][]string{{"token": {}}}
	}
	for _, listed := range catalog.List(r.Context()) {
		d.addObject(listed, r.Caller)
	}
	written, _ := json.MarshalIndent(d, "", "  ") // It has only text, and maps with text for keys.
	write(w, http.StatusOK, "application/json", written)
}

func (d *document) addObject(o exposure.Listed, caller exposure.Caller) {
	if caller.MayGet(o) {
		schema := o.Properties.OutputSchema()
		content := jsonOf(schema)
		maps.Copy(content, eventsOf(schema))
		d.add(o, "get", "", &operation{Description: "Reads the properties. As a stream, gives them again after each change."}, content)
	}
	for _, op := range o.Operations {
		if caller.May(o, op) {
			d.addOperation(o, op)
		}
	}
	if !caller.MaySet(o) {
		return
	}
	for _, name := range o.Writable {
		value := &body{Required: true, Content: jsonOf(o.Properties.Field(name).Type.InputSchema())}
		d.add(o, "put", name, &operation{Description: "Sets the property.", Parameters: []parameter{keyParameter}, Request: value}, nil)
	}
}

func (d *document) addOperation(o exposure.Listed, op *exposure.Operation) {
	described := &operation{Description: op.Doc}
	result := op.Result.OutputSchema()
	if op.IsEvent() {
		d.add(o, "get", op.Name, described, eventsOf(result))
		return
	}
	arguments := op.Arguments.InputSchema()
	described.Request = &body{Required: len(arguments.Required) > 0, Content: jsonOf(arguments)}
	content := jsonOf(result)
	if op.IsStream() {
		content = jsonOf(&jsonmap.Schema{Type: "array", Items: result})
		maps.Copy(content, eventsOf(result))
	} else {
		described.Parameters = []parameter{keyParameter}
	}
	d.add(o, "post", op.Name, described, content)
}

func jsonOf(schema *jsonmap.Schema) map[string]media {
	return map[string]media{"application/json": {Schema: schema}}
}

func eventsOf(schema *jsonmap.Schema) map[string]media {
	return map[string]media{eventStream: {Schema: text, Data: schema}}
}

// add completes an operation. Its content is nil if its answer has none.
func (d *document) add(o exposure.Listed, method, member string, op *operation, content map[string]media) {
	path := ObjectsPath
	name := o.Address.String()
	switch {
	case o.IsFamily:
		name = o.Address.Family
		path += url.PathEscape(name) + "/{id}"
		op.Parameters = slices.Insert(op.Parameters, 0, parameter{Name: "id", In: "path", Required: true, Schema: text})
	case o.Address.Family != "":
		path += url.PathEscape(o.Address.Family) + "/" + url.PathEscape(o.Address.ID)
	default:
		path += url.PathEscape(name)
	}
	op.Tags = []string{name}
	op.ID = d.freeID(name, method, member)
	op.Responses = map[string]body{"default": {Ref: "#/components/responses/problem"}}
	if content == nil {
		op.Responses["204"] = body{Description: "It is done."}
	} else {
		op.Responses["200"] = body{Description: "The answer.", Content: content}
	}
	if member != "" {
		path += "/" + url.PathEscape(member)
	}
	if d.Paths[path] == nil {
		d.Paths[path] = map[string]*operation{}
	}
	d.Paths[path][method] = op
}

func (d *document) freeID(object, method, member string) string {
	wanted := object + "_" + member
	if member == "" {
		wanted = object + "_get"
	} else if method == "put" {
		wanted = object + "_set_" + member
	}
	id := wanted
	for n := 2; d.ids[id]; n++ {
		id = wanted + "_" + strconv.Itoa(n)
	}
	d.ids[id] = true
	return id
}
