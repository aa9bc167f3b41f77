"""A DNS server on loopback, in place of the cluster's."""

import asyncio

from dnslib import QTYPE, RCODE, RR, A, DNSRecord


class NameServer(asyncio.DatagramProtocol):
    def __init__(self, look_up):
        self._look_up = look_up

    async def __aenter__(self):
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_datagram_endpoint(lambda: self, local_addr=("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._transport.get_extra_info("sockname"))
        return self

    async def __aexit__(self, *_):
        self._transport.close()

    def datagram_received(self, data, sender):
        request = DNSRecord.parse(data)
        reply, question = request.reply(), request.q
        addresses = self._look_up(str(question.qname).rstrip("."))
        if not addresses:
            reply.header.rcode = RCODE.NXDOMAIN
        elif question.qtype == QTYPE.A:
            reply.add_answer(*(RR(question.qname, rdata=A(each), ttl=0) for each in addresses))
        self._transport.sendto(reply.pack(), sender)
