"""What people write when they have nothing to say."""

import re

LONGEST_NON_ANSWER = 60  # characters
# One of these, among nothing but the words below
_EVASIVE = """
    no not none nothing nope nah nil null nan na nada never neither cannot cant dont idk dunno unsure unknown unclear
    ok okay fine good alright thanks thank thx yes yeah yep same skip pass whatever meh blank empty tbd asdf ditto
    nein nichts keine kein danke rien non aucun aucune ras merci ninguno ninguna ningún gracias não nenhum nenhuma
    niente nessuno nulla nee niets geen nvt нет ничего не
"""
_EMPTY = """
    a add additional all answer any anything applicable as at above available be can come comes comment comments
    complaints could do else enough everything far feedback for further have i idea ideas im is issues it its just know
    me mention mind moment more much now of opinion other particular prefer preference rather really remarks report
    response right say see share so special specific suggestion suggestions sure tell that thats the there think this
    time to very was would yet you
    ahnung angabe alles gut kommentar ich weiß nicht à signaler je ne sais pas commentaire tout bien sé se lo todo
    comentario comentarios sin sei so commento idee знаю
"""
_UNSPACED = re.compile(
    r"(特に)?(なし|ない|無し|ありません)(です)?|わからない|わかりません|无|無|没有|沒有|暂无|不知道|不清楚|없음|없습니다|모름"
)
_EVASIVE_WORDS, _ALL_WORDS = frozenset(_EVASIVE.split()), frozenset((_EVASIVE + _EMPTY).split())


def is_non_answer(text: str) -> bool:
    """Also a text without a letter or a digit, unless it has a symbol such as an emoji."""
    if len(text) > LONGEST_NON_ANSWER:
        return False
    words = re.findall(r"\w+", re.sub(r"['’/.]", "", text.casefold()))
    if not words:
        return all(ord(each) < 0x2070 for each in text)
    if _UNSPACED.fullmatch("".join(words)):
        return True
    return _ALL_WORDS.issuperset(words) and not _EVASIVE_WORDS.isdisjoint(words)
