package web

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// ObjectsPath begins the path of every object.
const ObjectsPath = "/objects/"

// A route is what a path names.
type route struct {
	at     exposure.Address
	member string // This names an operation, an event or a property, or is empty.
}

// routeOf reads the path as it was written, since an id may hold a slash or be a dot.
func routeOf(catalog *exposure.Catalog, r *http.Request) (to route, ok bool) {
	path, ok := strings.CutPrefix(r.URL.EscapedPath(), ObjectsPath)
	parts := strings.Split(path, "/")
	for i := range parts {
		parts[i], _ = url.PathUnescape(parts[i]) // Package url has checked it.
	}
	// A kind may have a family, and also an object of its own name. That is then only called.
	isMember := len(parts) == 3 || len(parts) == 2 && r.Method == http.MethodGet && catalog.HasFamily(parts[0])
	if isMember {
		to.at.Family = parts[0]
		parts = parts[1:]
	}
	to.at.ID = parts[0]
	if len(parts) == 2 {
		to.member = parts[1]
	}
	return to, ok && len(parts) <= 2 && isMember == (to.at.Family != "")
}

// ServeObjects serves the paths under /objects/, and says that any other is not there.
func ServeObjects(catalog *exposure.Catalog, w http.ResponseWriter, r *Request) {
	to, ok := routeOf(catalog, r.Request)
	if !ok {
		Fail(w, r, fault.Errorf(object.ErrUnknownReceiver, "there is nothing at this path; /openapi.json lists what there is"))
		return
	}
	var target *exposure.Target
	var err error
	if r.Method == http.MethodPost {
		target, err = catalog.TargetOffering(r.Context(), r.Caller, to.at, to.member)
	} else {
		target, err = catalog.Target(r.Context(), r.Caller, to.at)
	}
	if err == nil {
		err = exchange{w, r, target}.serve(to.member)
	}
	if err != nil {
		Fail(w, r, err)
	}
}

// An exchange is one request to one object. Its methods return an error only if they have written nothing.
type exchange struct {
	w      http.ResponseWriter
	r      *Request
	target *exposure.Target
}

func (x exchange) serve(member string) error {
	method := x.r.Method
	op := x.target.Operation(member)
	switch {
	case member == "" && method == http.MethodGet && x.wantsStream():
		return x.stream(func(ctx context.Context) (news, error) { return x.target.Watch(ctx, x.r.Caller) })
	case member == "" && method == http.MethodGet:
		return x.answer(x.target.Get(x.context(), x.r.Caller))
	case member == "":
		return x.refuseMethod(http.MethodGet)
	case method == http.MethodPut:
		return x.set(member)
	case op != nil && op.IsEvent() && method == http.MethodGet:
		return x.stream(func(ctx context.Context) (news, error) { return x.target.Subscribe(ctx, x.r.Caller, op) })
	case op != nil && op.IsEvent():
		return x.refuseMethod(http.MethodGet)
	case op != nil && method != http.MethodPost:
		return x.refuseMethod(http.MethodPost)
	}
	return x.call(member)
}

func (x exchange) wantsStream() bool {
	return strings.Contains(strings.ToLower(x.r.Header.Get("Accept")), eventStream)
}

func (x exchange) refuseMethod(allowed string) error {
	x.w.Header().Set("Allow", allowed)
	WriteProblem(x.w, http.StatusMethodNotAllowed, fault.Errorf(object.ErrUnknownOperation, "this path takes %s", allowed))
	return nil
}

// context has the request's trace and its key.
func (x exchange) context() context.Context {
	ctx := x.traced()
	if keys := x.r.Header.Values("Idempotency-Key"); len(keys) > 0 {
		key := keys[0]
		if len(key) >= 2 && key[0] == '"' && key[len(key)-1] == '"' { // The header's standard has it in quotes.
			key = key[1 : len(key)-1]
		}
		ctx = object.WithKey(ctx, key)
	}
	return ctx
}

func (x exchange) traced() context.Context {
	header := x.r.Header
	return object.WithTrace(x.r.Context(), header.Get("Traceparent"), strings.Join(header.Values("Tracestate"), ","))
}

func (x exchange) body() (any, error) {
	value, err := jsonmap.Decode(x.r.Body)
	if err != nil {
		return nil, fault.New(object.ErrBadArgument, err.Error())
	}
	return value, nil
}

func (x exchange) answer(result json.RawMessage, err error) error {
	if err == nil {
		write(x.w, http.StatusOK, "application/json", result)
	}
	return err
}

func (x exchange) call(name string) error {
	op, err := x.target.Find(name)
	if err != nil {
		return err
	}
	arguments, err := x.body()
	switch {
	case err != nil:
		return err
	case op.IsStream() && x.wantsStream():
		return x.stream(func(ctx context.Context) (news, error) { return x.target.Stream(ctx, x.r.Caller, op, arguments) })
	}
	return x.answer(x.target.Call(x.context(), x.r.Caller, op, arguments))
}

func (x exchange) set(property string) error {
	value, err := x.body()
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(x.r.Body)) == 0 {
		return fault.Errorf(object.ErrBadArgument, "the body must be the property's new value, in JSON")
	}
	if err := x.target.Set(x.context(), x.r.Caller, property, value); err != nil {
		return err
	}
	x.w.WriteHeader(http.StatusNoContent)
	return nil
}
