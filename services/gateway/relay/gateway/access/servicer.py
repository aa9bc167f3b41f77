"""AccessService: the one part of the API that the gateway answers itself."""

from typing import Any

from relay.api.v1 import access_pb2 as pb
from relay.api.v1 import roles_pb2
from relay.gateway.access import accounts, tokens
from relay.gateway.access.attempts import Attempts, forgive_attempts
from relay.gateway.access.audit import AuditLog
from relay.gateway.access.callers import Visit
from relay.gateway.access.passwords import Passwords
from relay.shared import rpc
from relay.shared.database import Database
from relay.shared.errors import Invalid, NotNow, Unauthenticated

_GRANTABLE = (roles_pb2.ROLE_VIEWER, roles_pb2.ROLE_OPERATOR, roles_pb2.ROLE_ADMIN)


class AccessServicer:
    def __init__(self, database: Database, audit: AuditLog) -> None:
        self._database = database
        self._audit = audit
        self._attempts = Attempts(database)
        self._passwords = Passwords()

    async def CreateAdministrator(
        self, request: pb.CreateAdministratorRequest, visit: Visit
    ) -> pb.CreateAdministratorResponse:
        # Checked before hashing too, or anyone could keep a core busy.
        await self._database.read(lambda tx: accounts.check_setup_code(tx, request.code))
        name = accounts.checked_name(request.name)
        password_hash = await self._passwords.hash(request.password)
        user = await self._database.write(
            lambda tx: accounts.create_administrator(tx, request.code, name, password_hash)
        )
        await self._audit.note(user.name, "CreateAdministrator", f"name={user.name}", "ok")
        await self._open_session(user, visit)
        return pb.CreateAdministratorResponse(user=_user(user))

    async def SignIn(self, request: pb.SignInRequest, visit: Visit) -> pb.SignInResponse:
        user, right = await self._check_password(accounts.key_of(request.name), request.password, visit)
        if user:
            # A name that is nobody's is not recorded: it may be a password in the wrong field.
            result = "ok" if right else "unauthenticated"
            await self._audit.note(user.name, "SignIn", f"address={visit.source.address}", result)
        if not (user and right):
            raise Unauthenticated("The name or the password is wrong.")
        await self._open_session(user, visit)
        return pb.SignInResponse(user=_user(user))

    async def SignOut(self, request: pb.SignOutRequest, visit: Visit) -> pb.SignOutResponse:
        await self._database.write(lambda tx: accounts.close_session(tx, visit.session))
        visit.session = ""
        return pb.SignOutResponse()

    async def GetSession(self, request: pb.GetSessionRequest, visit: Visit) -> pb.GetSessionResponse:
        role: Any = visit.caller and visit.caller.role
        return pb.GetSessionResponse(
            user=pb.User(name=visit.name, role=role) if visit.caller else None,
            needs_setup=await self._database.read(accounts.needs_setup),
        )

    async def ChangePassword(
        self, request: pb.ChangePasswordRequest, visit: Visit
    ) -> pb.ChangePasswordResponse:
        if not visit.caller or not (key := visit.caller.user_key):
            raise NotNow("An API token has no password. An administrator can set anyone's with SaveUser.")
        _, right = await self._check_password(key, request.old_password, visit)
        if not right:
            raise Invalid("The present password is wrong.")
        password_hash = await self._passwords.hash(request.new_password)
        await self._database.write(lambda tx: accounts.set_password(tx, key, password_hash, visit.session))
        return pb.ChangePasswordResponse()

    async def ListUsers(self, request: pb.ListUsersRequest, visit: Visit) -> pb.ListUsersResponse:
        return pb.ListUsersResponse(users=map(_user, await self._database.read(accounts.all_users)))

    async def SaveUser(self, request: pb.SaveUserRequest, visit: Visit) -> pb.SaveUserResponse:
        name, role = accounts.checked_name(request.name), _checked_role(request.role)
        password_hash = await self._passwords.hash(request.password) if request.password else None
        user, revoked = await self._database.write(
            lambda tx: accounts.change_user(tx, name, role, password_hash, visit, request.keep_tokens)
        )
        return pb.SaveUserResponse(user=_user(user), revoked_tokens=map(_token, revoked))

    async def DeleteUser(self, request: pb.DeleteUserRequest, visit: Visit) -> pb.DeleteUserResponse:
        revoked = await self._database.write(
            lambda tx: accounts.delete_user(tx, request.name, visit, request.keep_tokens)
        )
        return pb.DeleteUserResponse(revoked_tokens=map(_token, revoked))

    async def ListTokens(self, request: pb.ListTokensRequest, visit: Visit) -> pb.ListTokensResponse:
        rows, owners = await self._database.read(lambda tx: (tokens.all_tokens(tx), tokens.owners(tx)))
        return pb.ListTokensResponse(tokens=[_token(row, owners.get(row.id, "")) for row in rows])

    async def CreateToken(self, request: pb.CreateTokenRequest, visit: Visit) -> pb.CreateTokenResponse:
        name, role = accounts.checked_name(request.name), _checked_role(request.role)
        maker = visit.caller
        assert maker is not None
        token, secret = await self._database.write(lambda tx: tokens.create_token(tx, name, role, maker))
        return pb.CreateTokenResponse(token=_token(token), secret=secret)

    async def RevokeToken(self, request: pb.RevokeTokenRequest, visit: Visit) -> pb.RevokeTokenResponse:
        token = await self._database.write(lambda tx: tokens.revoke_token(tx, request.id))
        return pb.RevokeTokenResponse(token=_token(token))

    async def ListAudit(self, request: pb.ListAuditRequest, visit: Visit) -> pb.ListAuditResponse:
        size = rpc.page_size(request.page_size)
        rows = await self._audit.page(size + 1, request.page_token)
        entries = [
            pb.AuditEntry(
                at=rpc.stamp(row.at), who=row.who, action=row.action, subject=row.subject, result=row.result
            )
            for row in rows[:size]
        ]
        return pb.ListAuditResponse(entries=entries, next_page_token=rows[size - 1].id if rows[size:] else "")

    async def _check_password(
        self, key: str, password: str, visit: Visit
    ) -> tuple[accounts.User | None, bool]:
        await self._attempts.count(key, visit.source)
        user = await self._database.read(lambda tx: accounts.find_user(tx, key))
        if right := await self._passwords.matches(password, user.password_hash if user else None):
            await self._database.write(lambda tx: forgive_attempts(tx, key))
        return user, right

    async def _open_session(self, user: accounts.User, visit: Visit) -> None:
        if visit.takes_cookies:
            await self._database.write(lambda tx: accounts.close_session(tx, visit.session))
            visit.session = await self._database.write(lambda tx: accounts.open_session(tx, user))


def _checked_role(role: int) -> int:
    if role not in _GRANTABLE:
        raise Invalid("Choose a role: ROLE_VIEWER, ROLE_OPERATOR or ROLE_ADMIN.")
    return role


def _user(row: accounts.User) -> pb.User:
    return pb.User(name=row.name, role=row.role, created_at=rpc.stamp(row.created_at))


def _token(row: tokens.Token, owner: str = "") -> pb.Token:
    return pb.Token(
        id=row.id,
        name=row.name,
        role=row.role,
        created_by=row.created_by,
        owner=owner,
        created_at=rpc.stamp(row.created_at),
    )
