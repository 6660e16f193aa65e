"""A tiny, model-written help centre in English, with a dictionary for each of three languages."""

DOCUMENTS = [
    {
        "id": "password",
        "title": "Reset your password",
        "text": "Change a forgotten password in the settings of your account.",
        "url": "https://help.example/password",
        "section": "account",
        "tags": ["login", "security"],
        "year": 2024,
    },
    {
        "id": "delete",
        "title": "Delete your account",
        "text": "We delete the account and every invoice.",
        "URL": "https://help.example/delete",
        "section": "account",
        "tags": ["security"],
        "year": 2025,
    },
    {
        "id": "invoice",
        "title": "Download an invoice",
        "text": "Each invoice is in your account as a PDF.",
        "url": "javascript:window.ran=1",
        "section": "billing",
        "year": 2025,
    },
    {
        "id": "card",
        "title": "Change your card",
        "text": "Pay with another card.",
        "section": "billing",
    },
    {"id": "gift", "title": "Gift cards", "text": "Send a gift to a friend.", "section": "billing"},
    {"id": "poison", "title": "Poison", "text": "We ship no poison.", "section": "Shipping: rules"},
    {"id": "chat", "title": "Chat", "text": "Open the chat to reach support."},
    {"id": "cat", "title": "Shipping a cat", "text": "We ship no cat."},
]
DICTIONARIES = {
    "de": "Passwort password,ändern change,Konto account,löschen delete,Rechnung invoice,"
    "Karte card,Gift poison,Geschenk gift,Katze cat,Chat chat,Tag day",
    "fr": "facture invoice,compte account,supprimer delete,changer change,carte card,chat cat,"
    "cadeau gift,télécharger download",
    "ja": "パスワード password,変更 change,請求書 invoice,削除 delete,アカウント account",
}


def write_dictionaries(folder, codes=DICTIONARIES):
    for code in codes:
        rows = ["source target", *DICTIONARIES[code].split(",")]
        (folder / f"{code}.tsv").write_text("\n".join(rows).replace(" ", "\t"), "utf-8")
    return {code: folder / f"{code}.tsv" for code in codes}


def ids(answer):
    return [hit["id"] for hit in answer["hits"]]
