"""A text without its markup, addresses and handles."""

import html
import re

from selectolax.lexbor import LexborHTMLParser

# A lone <select>, <div></div> or List<String> is what a text is about, and no markup.
_HTML = r"</(p|div|span|a|[biu]|strong|em|font|li|[ou]l|t[drh]|table|h[1-6]|pre|code|blockquote|body|html)>|<br ?/?>"
_SURELY_HTML = r"^\s*<|<br|<\w+ [\w-]+="
_ADDRESSES = r"(?:https?://|\bwww\.)[^\s<>\])]+|\b[\w.+-]{1,64}@[\w-]{1,63}\.[\w.]{2,63}|\bRT @\w+:?|\B@\w{2,}:?"
_WIKI_TAGS = r"\{(?:color|code|noformat|quote|panel)(?::[^{}\n]{0,80})?\}"
_FORUM_TAGS = r"\[/?(?:[biu]|url|img|quote|color|size|font)(?:=[^\]\n]{0,200})?\]"
MAY_HAVE_MARKUP = rf"(?i){_HTML}|&#?\w+;|https?://|www\.|@|{_WIKI_TAGS}|\[/[a-z]+\]"

_BLOCKS, _UNSEEN = "p, div, br, li, tr, td, th, h1, h2, h3, h4, h5, h6, pre, blockquote", ["style", "script", "xml"]


def plain(text: str) -> str:
    closings = len(re.findall(_HTML, text, re.IGNORECASE))
    if closings > 1 or (closings and re.search(_SURELY_HTML, text, re.IGNORECASE)):
        page = LexborHTMLParser(text)
        page.strip_tags(_UNSEEN)
        for block in page.css(_BLOCKS):
            block.insert_before("\n")
            block.insert_after("\n")
        bare = "\n".join(filter(None, map(str.strip, page.text().replace("\xa0", " ").split("\n"))))
    else:
        bare = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
    bare = re.sub(_WIKI_TAGS, "", re.sub(_FORUM_TAGS, "", bare, flags=re.IGNORECASE) if "[/" in bare else bare)
    # A text that is only an address has nothing else to go by.
    unaddressed, count = re.subn(rf"(?:{_ADDRESSES}) ?", "", bare)
    return unaddressed.strip() if count and any(map(str.isalpha, unaddressed)) else bare
