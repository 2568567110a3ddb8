package kqml

// The reserved performatives of the 1997 proposal. Most are in the 1993 draft
// too.
const (
	AskIf            = "ask-if"
	AskOne           = "ask-one"
	AskAll           = "ask-all"
	StreamAll        = "stream-all"
	EOS              = "eos"
	Tell             = "tell"
	Untell           = "untell"
	Deny             = "deny"
	Insert           = "insert"
	Uninsert         = "uninsert"
	DeleteOne        = "delete-one"
	DeleteAll        = "delete-all"
	Undelete         = "undelete"
	Achieve          = "achieve"
	Unachieve        = "unachieve"
	Advertise        = "advertise"
	Unadvertise      = "unadvertise"
	Subscribe        = "subscribe"
	Error            = "error"
	Sorry            = "sorry"
	Standby          = "standby"
	Ready            = "ready"
	Next             = "next"
	Rest             = "rest"
	Discard          = "discard"
	Register         = "register"
	Unregister       = "unregister"
	TransportAddress = "transport-address"
	Forward          = "forward"
	Broadcast        = "broadcast"
	BrokerOne        = "broker-one"
	BrokerAll        = "broker-all"
	RecommendOne     = "recommend-one"
	RecommendAll     = "recommend-all"
	RecruitOne       = "recruit-one"
	RecruitAll       = "recruit-all"
)

// The performatives that only the 1993 draft reserves.
const (
	Evaluate    = "evaluate"
	Reply       = "reply"
	AskAbout    = "ask-about"
	StreamAbout = "stream-about"
	Generator   = "generator"
	Monitor     = "monitor"
	Delete      = "delete"
	Pipe        = "pipe"
	Break       = "break"
)

// Request is reserved by neither specification. TRIPS agents use it for any
// operation, and expect a [Reply].
const Request = "request"

// The reserved parameters of both specifications.
const (
	Sender    = ":sender"
	Receiver  = ":receiver"
	From      = ":from"
	To        = ":to"
	ReplyWith = ":reply-with"
	InReplyTo = ":in-reply-to"
	Content   = ":content"
	Language  = ":language"
	Ontology  = ":ontology"
)

// The parameters that only the 1993 draft reserves.
const (
	Force   = ":force"
	Aspect  = ":aspect"
	Name    = ":name"
	Comment = ":comment"
	Code    = ":code"
	Order   = ":order"
)
