"""Plays the role echo, with nothing but the standard library. It moves when told to."""
import re
import socket
import sys

TOKEN = re.compile(r'[()]|"(?:[^"\\]|\\.)*"|[^\s()"]+')


def parse(line):
    lists = [[]]
    for token in TOKEN.findall(line):
        if token == "(":
            lists.append([])
        elif token == ")":
            done = lists.pop()
            lists[-1].append(done)
        else:
            lists[-1].append(token)
    return lists[0][0]


def params(items):
    return dict(zip(items[1::2], items[2::2]))


stream = socket.create_connection(("127.0.0.1", int(sys.argv[1]))).makefile("rw", encoding="utf-8")


def tell(receiver, content):
    print(f"(tell :receiver {receiver} :content {content})", file=stream, flush=True)


def place(position):
    tell("locations", f"(place :node snake :locations (:position {position}))")


place(5)
heard = {}  # for each session, how many messages have been taken
for line in iter(stream.readline, ""):
    message = params(parse(line))
    initiator, operation, args = message[":sender"], message[":content"][0], params(message[":content"])
    session = args.get(":session")
    if operation == "open" and args[":role"] != "echo":
        tell(initiator, f"(closed :session {session} :code no-role)")
    elif operation in ("open", "say"):
        before = heard.setdefault(session, 0)
        skip = before - int(args.get(":after", 0))
        fresh = args.get(":messages", [])[skip:] if skip >= 0 else []
        heard[session] += len(fresh)
        answers = " ".join(text.upper() for text in fresh)
        tell(initiator, f"(answer :session {session} :heard {heard[session]} :after {before} :messages ({answers}))")
        if '"go away"' in fresh:
            place(500)
    elif operation == "close":
        if heard.pop(session, None) is not None:
            print("exit:", args[":code"], flush=True)
        tell(initiator, f"(closed :session {session})")
