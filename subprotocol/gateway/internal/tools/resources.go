package tools

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
)

// This file makes a resource of each object's properties.

const uriPrefix = "bond://objects/"

func uriOf(o exposure.Listed) string {
	if o.IsFamily {
		return uriPrefix + escaped(o.Address.Family) + "/{id}"
	}
	return uriAt(o.Address)
}

func uriAt(at exposure.Address) string {
	if at.Family == "" {
		return uriPrefix + escaped(at.ID)
	}
	return uriPrefix + escaped(at.Family) + "/" + escaped(at.ID)
}

// escaped writes a text as a URI template does.
func escaped(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func addressAt(uri string) (at exposure.Address, ok bool) {
	path, isOurs := strings.CutPrefix(uri, uriPrefix)
	at = exposure.AddressOf(path)
	family, familyErr := url.PathUnescape(at.Family)
	id, idErr := url.PathUnescape(at.ID)
	return exposure.Address{Family: family, ID: id}, isOurs && familyErr == nil && idErr == nil
}

// usualURI returns the one spelling that the SDK finds. People write ann@example.com as it is.
func usualURI(uri string) string {
	if at, ok := addressAt(uri); ok {
		return uriAt(at)
	}
	return uri
}

// askedURIKey finds a URI as its client has spelt it.
type askedURIKey struct{}

func resourcesFor(objects []exposure.Listed) map[string]exposure.Listed {
	all := map[string]exposure.Listed{}
	for _, o := range objects {
		if o.Properties != nil {
			all[uriOf(o)] = o
		}
	}
	return all
}

func (s *Server) updateResources(old, now map[string]exposure.Listed) {
	for uri, o := range now {
		doc := "The properties of " + o.Name() + "."
		switch _, wasThere := old[uri]; {
		case wasThere:
		case o.IsFamily:
			s.sdk.AddResourceTemplate(&mcp.ResourceTemplate{URITemplate: uri, Name: o.Address.Family, Description: doc, MIMEType: "application/json"}, s.read)
		default:
			s.sdk.AddResource(&mcp.Resource{URI: uri, Name: o.Name(), Description: doc, MIMEType: "application/json"}, s.read)
		}
	}
	for uri, o := range old {
		switch _, isThere := now[uri]; {
		case isThere:
		case o.IsFamily:
			s.sdk.RemoveResourceTemplates(uri)
		default:
			s.sdk.RemoveResources(uri)
		}
	}
}

func (s *Server) targetAt(ctx context.Context, uri string) (*exposure.Target, error) {
	at, ok := addressAt(uri)
	if !ok {
		return nil, mcp.ResourceNotFoundError(uri)
	}
	t, err := s.catalog.Target(ctx, callerOf(ctx), at)
	if errors.Is(err, object.ErrUnknownReceiver) {
		return nil, mcp.ResourceNotFoundError(uri)
	}
	return t, shown(err)
}

// shown returns an error as a client may see it.
func shown(err error) error {
	if err == nil {
		return nil
	}
	f := exposure.FailureOf(err)
	return errors.New("[" + string(f.Code) + "] " + f.Detail)
}

func (s *Server) read(ctx context.Context, _ *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	uri, _ := ctx.Value(askedURIKey{}).(string)
	t, err := s.targetAt(ctx, uri)
	if err != nil {
		return nil, err
	}
	properties, err := t.Get(ctx, callerOf(ctx))
	if err != nil {
		return nil, shown(err)
	}
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: uri, MIMEType: "application/json", Text: string(properties)}}}, nil
}
