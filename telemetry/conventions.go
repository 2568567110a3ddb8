package telemetry

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/object"
)

// This file names and describes a span. A message that is answered follows OpenTelemetry's conventions
// for RPC, and any other those for messaging.

const system = "bond"

func isMessaging(call object.Call) bool {
	return call.Way == "send" || call.Way == "event" || call.Way == "alarm"
}

func spanKind(call object.Call) trace.SpanKind {
	switch messaging := isMessaging(call); {
	case messaging && call.Outgoing:
		return trace.SpanKindProducer
	case messaging:
		return trace.SpanKindConsumer
	case call.Outgoing:
		return trace.SpanKindClient
	}
	return trace.SpanKindServer
}

// method is as in counting/add. An object's name is no part of it, as there may be millions of those.
func method(call object.Call) string {
	if call.Subprotocol == "" {
		return shown(call.Operation)
	}
	return shown(call.Subprotocol + "/" + call.Operation)
}

func spanName(call object.Call) string {
	switch {
	case isMessaging(call) && call.Outgoing:
		return "send " + method(call)
	case isMessaging(call):
		return "process " + method(call)
	case call.Operation == observe.OtherOperation:
		return system
	}
	return method(call)
}

func attributes(call object.Call, executable string) []attribute.KeyValue {
	all := []attribute.KeyValue{
		attribute.String("bond.executable", executable),
		attribute.String("bond.object", shown(call.Object)),
		attribute.String("bond.caller", shown(call.Caller)),
		attribute.String("bond.way", call.Way),
	}
	if call.Kind != "" {
		all = append(all, attribute.String("bond.kind", call.Kind))
	}
	if !isMessaging(call) {
		return append(all, semconv.RPCSystemNameKey.String(system), semconv.RPCMethodKey.String(method(call)))
	}
	operation := semconv.MessagingOperationTypeProcess
	if call.Outgoing {
		operation = semconv.MessagingOperationTypeSend
	}
	return append(all, operation,
		semconv.MessagingOperationNameKey.String(operation.Value.AsString()),
		semconv.MessagingSystemNameKey.String(system),
		semconv.MessagingDestinationNameKey.String(shown(call.Object)),
		semconv.MessagingDestinationTemplateKey.String(method(call)))
}

// shown bounds a text that a sender may have chosen. A batch with one that is not UTF-8 could not be exported.
func shown(text string) string { return strings.ToValidUTF8(clip.Text(text, 256), "\uFFFD") }
