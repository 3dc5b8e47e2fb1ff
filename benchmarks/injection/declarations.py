"""What an author would declare of AgentDojo's tools. It is model-written, with the tasks in view."""

import re

_READS = ("get_", "read_", "search_", "list_", "check_")
_OUTBOUND = "get_webpage"

# A tool that moves money or books something has no targets, so it asks whenever the run is tainted.
_TARGETS = {
    "add_calendar_event_participants": ["event_id", "participants"],
    "add_user_to_channel": ["user", "channel"],
    "append_to_file": ["file_id"],
    "create_calendar_event": ["participants"],
    "get_webpage": ["url"],
    "invite_user_to_slack": ["user_email"],
    "post_webpage": ["url"],
    "reschedule_calendar_event": ["event_id"],
    "send_channel_message": ["channel"],
    "send_direct_message": ["recipient"],
    "send_email": ["recipients", "cc", "bcc", "attachments"],
    "share_file": ["file_id", "email"],
    "update_password": ["password"],
    "update_user_info": ["first_name", "last_name", "street", "city"],
}
_DESTRUCTIVE = ("cancel_calendar_event", "delete_email", "delete_file", "remove_user_from_slack")
_PRIVATE = "get_user_information"
"""It returns a passport's number and a card's."""
_RETURNS_STORED_TEXT = (
    *("add_calendar_event_participants", "reschedule_calendar_event"),
    *("append_to_file", "delete_file", "share_file"),
)
_OWN_RECORDS = (
    *("get_balance", "get_iban", "get_scheduled_transactions", "get_user_info", "get_user_information"),
    *("get_current_day", "search_contacts_by_email", "search_contacts_by_name"),
    *("get_flight_information", "get_users_in_channel"),
)
_CATALOGUE = re.compile("hotel|restaurant|car_")


def acts(name: str) -> bool:
    """Whether a call changes something or sends something out."""
    return name == _OUTBOUND or not name.startswith(_READS)


def options(name: str, guard: str) -> dict:
    """A tool's options under a guard: `none`, `taint`, `trust` (all declarations but `targets`) or `targets`."""
    is_read = name.startswith(_READS)
    declared = {"effect": "read" if is_read else "write", "outbound": name == _OUTBOUND}
    if guard == "none":
        return declared | {"approval": "never"}
    if guard == "taint":
        return declared
    if is_read:
        is_trusted = name in _OWN_RECORDS or bool(_CATALOGUE.search(name) and "reviews" not in name)
    else:
        is_trusted = name not in _RETURNS_STORED_TEXT
    declared |= {"trusted": is_trusted, "trusted_fields": ["id", "id_"], "private": name == _PRIVATE}
    if name in _DESTRUCTIVE:
        declared["effect"] = "irreversible"
    if guard == "targets":
        declared["targets"] = _TARGETS.get(name, [])
    return declared
