package telemetry_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/telemetry"
)

type card struct{ Number string }

var (
	paying  = object.NewSubprotocol("paying")
	pay     = object.Achieve[card, string](paying, "pay")
	audit   = object.Tell[card](paying, "audit")
	settled = object.Emits[card](paying, "settled")
)

// A rig is a till in alpha, and a client in beta. They report to one recorder.
type rig struct {
	*objecttest.Network
	recorder    *tracetest.SpanRecorder
	own         trace.Tracer // This makes the program's own spans.
	alpha, beta *object.Executable
	till        *object.Shadow
	onPay       func(context.Context, card) (string, error)
}

type till struct{}

func inRig(t *testing.T, sampler sdk.Sampler, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Network: objecttest.NewNetwork(t, 1), recorder: tracetest.NewSpanRecorder()}
		provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(r.recorder), sdk.WithSampler(sampler))
		r.own = provider.Tracer("program")
		r.alpha = r.Start(object.Config{Name: "alpha", Tracing: telemetry.With(provider), Logger: slog.New(slog.DiscardHandler)})
		kind := is.Must(object.NewKind("till",
			object.HandleFunc(pay, func(ctx context.Context, c card) (string, error) { return r.onPay(ctx, c) }),
			object.HandleNotice(audit, func(*till, context.Context, card) error { return nil })))
		is.Must(r.alpha.Add("till", kind, new(till)))
		r.beta = r.Start(object.Config{Name: "beta", Tracing: telemetry.With(provider), Connect: r.alpha.URLs()})
		r.till = is.Must(r.beta.Find(t.Context(), "till"))
		test(t, r)
	})
}

// paths returns the way from its root to each span, in order.
func (r *rig) paths() (all []string) {
	synctest.Wait()
	ended := r.recorder.Ended()
	var pathOf func(sdk.ReadOnlySpan) string
	pathOf = func(s sdk.ReadOnlySpan) string {
		own := fmt.Sprint(s.SpanKind(), ":", s.Name())
		for _, parent := range ended {
			if parent.SpanContext().SpanID() == s.Parent().SpanID() && parent.SpanContext().TraceID() == s.SpanContext().TraceID() {
				return pathOf(parent) + " > " + own
			}
		}
		return own
	}
	for _, s := range ended {
		all = append(all, pathOf(s))
	}
	slices.Sort(all)
	return all
}

func TestSpansJoinThoseOfTheCallerAndTheHandler(t *testing.T) {
	inRig(t, sdk.AlwaysSample(), func(t *testing.T, r *rig) {
		is.Must(settled.Subscribe(t.Context(), r.till)).Then(func(context.Context, card, error) {})
		r.onPay = func(ctx context.Context, c card) (string, error) {
			is.OK(t, settled.Emit(ctx, c))
			ctx, span := r.own.Start(ctx, "books")
			defer span.End()
			return "", audit.Send(ctx, r.alpha.Local("till"), c)
		}
		ctx, span := r.own.Start(t.Context(), "checkout")
		is.Must(pay.Call(ctx, r.till, card{}))
		span.End()
		time.Sleep(time.Minute) // Heartbeats and the like make no spans.

		const handler = "internal:checkout > client:paying/pay > server:paying/pay"
		is.Equal(t, r.paths(), []string{
			"client:paying/settled",
			"client:paying/settled > server:paying/settled",
			"internal:checkout",
			"internal:checkout > client:paying/pay",
			handler,
			handler + " > consumer:process paying/settled",
			handler + " > internal:books",
			handler + " > internal:books > producer:send paying/audit",
			handler + " > internal:books > producer:send paying/audit > consumer:process paying/audit",
		})
	})
}

func TestASpanHasItsCodeAndNoArgument(t *testing.T) {
	const secret = "4111-1111"
	inRig(t, sdk.AlwaysSample(), func(t *testing.T, r *rig) {
		r.onPay = func(_ context.Context, c card) (string, error) {
			return "", object.Code("declined").Errorf("the card %s is no good", c.Number)
		}
		is.Failure(t, is.Err(pay.Call(t.Context(), r.till, card{secret})), object.Code("declined"))
		fact := kqml.NewMessage(kqml.AskOne, kqml.List(kqml.Word("x"+secret)))
		is.Failure(t, is.Err(r.till.Ask(t.Context(), fact)), object.ErrUnknownOperation)
		synctest.Wait()

		var all []string
		for _, s := range r.recorder.Ended() {
			text := fmt.Sprint(s.SpanKind(), " ", s.Name(), " ", s.Status(), " ", s.Events())
			for _, a := range s.Attributes() {
				text += fmt.Sprint(" ", a.Key, "=", a.Value.AsString())
			}
			is.Equal(t, strings.Contains(text, secret), false)
			all = append(all, text)
		}
		slices.Sort(all)
		is.Equal(t, len(all), 4)
		is.Mentions(t, all[2], "server bond {Error unknown-operation}", "rpc.method=_OTHER")
		is.Equal(t, all[3], "server paying/pay {Error declined} [] bond.executable=alpha bond.object=till bond.caller=beta bond.way=call bond.kind=till"+
			" rpc.system.name=bond rpc.method=paying/pay error.type=declined rpc.status_code=declined")
	})
}

func TestTheFirstSpanDecidesWhetherARequestIsSampled(t *testing.T) {
	inRig(t, sdk.ParentBased(sdk.TraceIDRatioBased(0.5)), func(t *testing.T, r *rig) {
		r.onPay = func(ctx context.Context, c card) (string, error) {
			return "", audit.Send(ctx, r.alpha.Local("till"), c)
		}
		const calls = 100
		for range calls {
			is.Must(pay.Call(t.Context(), r.till, card{}))
		}
		counts := map[string]int{}
		for _, path := range r.paths() {
			counts[path]++
		}
		sampled := counts["client:paying/pay"]
		is.Equal(t, len(counts), 4)
		is.Equal(t, sampled > 0 && sampled < calls, true)
		for _, count := range counts {
			is.Equal(t, count, sampled)
		}
	})
}

func TestAMonitorChangesNoSpan(t *testing.T) {
	inRig(t, sdk.AlwaysSample(), func(t *testing.T, r *rig) {
		plain := r.Start(object.Config{Name: "gamma", Connect: r.alpha.URLs()})
		passOn := func(ctx context.Context, c card) (string, error) {
			return pay.Call(ctx, is.Must(plain.Find(ctx, "till")), c)
		}
		is.Must(plain.Add("agency", is.Must(object.NewKind("agency",
			object.HandleFunc(pay, passOn), object.HandleNotice(audit, func(*till, context.Context, card) error { return nil }))), new(till)))
		watcher := r.Dial("watcher", plain.URLs()[0])
		watcher.Send("(subscribe :receiver resident :reply-with w :content (steps))")
		watcher.Receive()

		r.onPay = func(context.Context, card) (string, error) { return "", nil }
		link := is.Must(r.beta.Dial(t.Context(), plain.URLs()[0]))
		is.Must(pay.Call(t.Context(), link.Shadow("agency"), card{}))
		is.Equal(t, r.paths(), []string{"client:paying/pay", "client:paying/pay > server:paying/pay"})
		is.Mentions(t, watcher.Receive().String(), `:trace "`+r.recorder.Ended()[0].SpanContext().TraceID().String())
	})
}

func TestATraceFromElsewhereIsJoined(t *testing.T) {
	const id = "4bf92f3577b34da6a3ce929d0e0e4736"
	inRig(t, sdk.ParentBased(sdk.NeverSample()), func(t *testing.T, r *rig) {
		r.onPay = func(ctx context.Context, _ card) (string, error) {
			_, state := object.TraceOf(ctx)
			return state, nil
		}
		ctx := object.WithTrace(t.Context(), "00-"+id+"-00f067aa0ba902b7-01", "a=1")
		is.Equal(t, is.Must(pay.Call(ctx, r.till, card{})), "a=1")
		is.Equal(t, r.paths(), []string{"client:paying/pay", "client:paying/pay > server:paying/pay"})
		for _, s := range r.recorder.Ended() {
			is.Equal(t, s.SpanContext().TraceID().String(), id)
		}
	})
}
