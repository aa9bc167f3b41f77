"""HTTP sessions and the licence seats that they hold."""

import secrets
import threading
from dataclasses import dataclass

# Two Mersenne primes: real RSA, with no key generation for each session.
_P, _Q = 2**521 - 1, 2**607 - 1
MODULUS, EXPONENT = _P * _Q, 65537


def base36(number):
    digits = ""
    while number:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return digits or "0"


def decrypt_password(text):
    plain = pow(int(text, 36), pow(EXPONENT, -1, (_P - 1) * (_Q - 1)), MODULUS)
    return plain.to_bytes((plain.bit_length() + 7) // 8, "big").decode(errors="replace")


@dataclass
class Session:
    id: str
    last_used: float
    user: str | None = None
    calls: int = 0


class Sessions:
    def __init__(self, seats, clock, switches):
        self.seats = seats
        self.held_by_people = 0
        self.peak = 0
        self.sign_ins = 0
        self.sign_outs = 0
        self.issued_ids = []
        self._clock, self._switches = clock, switches
        self._open = {}
        self._lock = threading.RLock()

    @property
    def in_use(self):
        """Seats held through the API; `held_by_people` comes on top."""
        with self._lock:
            self._time_out()
            return sum(session.user is not None for session in self._open.values())

    @property
    def full(self):
        return self.in_use + self.held_by_people >= self.seats

    def find(self, session_id):
        with self._lock:
            self._time_out()
            if session := self._open.get(session_id):
                session.last_used = self._clock.now()
            return session

    def open(self):
        with self._lock:
            session = Session(secrets.token_hex(16).upper(), self._clock.now())
            self._open[session.id] = session
            self.issued_ids.append(session.id)
            return session

    def sign_in(self, session, user):
        with self._lock:
            session.user, session.calls = user, 0
            self.sign_ins += 1
            self.peak = max(self.peak, self.in_use)

    def sign_out(self, session):
        self.sign_outs += session.user is not None
        self.end(session)

    def end(self, session):
        with self._lock:
            self._open.pop(session.id, None)

    def end_all(self):
        with self._lock:
            self._open.clear()

    def _time_out(self):
        if (timeout := self._switches.idle_timeout) is not None:
            oldest = self._clock.now() - timeout
            self._open = {key: session for key, session in self._open.items() if session.last_used > oldest}
