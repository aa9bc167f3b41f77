"""The points on which real servers are not known, or differ. The defaults are the likeliest readings."""

from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class Switches:
    # Signing in
    no_seat: Literal["envelope", "html_502"] = "envelope"
    refused_password: Literal["ERROR", "AUTH"] = "ERROR"
    busy_before_password: bool = False
    key_sets_cookie: bool = True
    new_id_at_sign_in: bool = False
    second_cookie_required: bool = False
    balancer_cookie_required: bool = False
    second_sign_in_costs_a_seat: bool = False
    sign_ins_answered_with_500: int = 0  # so many take a seat and set cookies, then fail to write the reply
    sign_out_body: Literal["envelope", "empty"] = "envelope"
    calls_per_session: int | None = None
    idle_timeout: float | None = 30 * 60

    # The server
    root: str = "/catdv/api"
    newest_version: int = 9
    exception: Literal["json", "html"] = "json"
    sessions_survive_restart: bool = False

    # Data
    unknown_identifier: Literal["stored", "dropped", "refused"] = "stored"
    modified_date_is_checked: bool = True
    full_put_reply: bool = False
    create_takes_fields: bool = True
    not_found: Literal["ERROR", "empty", "404", "500"] = "ERROR"
    no_permission: Literal["ERROR", "AUTH", "403"] = "ERROR"
    largest_take: int | None = None
    newest_first: bool = False
    explicit_nulls: bool = False
    modify_date: bool = False  # `modifyDate` in place of `modifiedDate`
    float_fmt: bool = False
    field_list: Literal["paged", "fields", "bare"] = "paged"
    inline_picklists: bool = True
