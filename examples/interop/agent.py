"""A KQML agent in the style of TRIPS, with nothing but the standard library.

It registers as shouter, serves (shout :text "..."), and asks the Go object
named tally to count the letters of what it shouts.
"""
import re
import socket
import sys

TOKEN = re.compile(r'[()]|"(?:[^"\\]|\\.)*"|[^\s()"]+', re.DOTALL)


def parse(line):
    """Bond writes one message a line, unless a string holds a line feed."""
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


def get(items, key):
    return items[items.index(key) + 1]


def main(port):
    connection = socket.create_connection(("127.0.0.1", port))
    stream = connection.makefile("rw", encoding="utf-8", newline="\n")

    def send(message):
        print(message, file=stream, flush=True)

    send("(register :name shouter)")
    send("(subscribe :content (request &key :content (shout . *)))")
    send("(tell :receiver tally :content (hello))")
    for line in iter(stream.readline, ""):
        request = parse(line)
        text = get(get(request, ":content"), ":text").upper()
        send(f"(request :receiver tally :reply-with n :content (count :text {text}))")
        total = get(parse(stream.readline()), ":content")
        send(f"(reply :receiver {get(request, ':sender')} :in-reply-to {get(request, ':reply-with')}"
             f" :content (shouted :text {text} :letters {total}))")


if __name__ == "__main__":
    main(int(sys.argv[1]))
