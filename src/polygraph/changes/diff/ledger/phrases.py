"""The English of descriptions, as tables. In these patterns `§+` is a piece of code and `¤+` a quotation."""
# ruff: noqa: E501

import re


def either(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.I)


_BEHAVIOUR = r"(?:behaviou?rs?|functionality|semantics)"
_RESULTS = rf"(?:{_BEHAVIOUR}|results?|outputs?|return values?|answers?)"
_SEEN = r"(?:behaviou?r(?:al)?|functional(?:ity)?|semantic|observable|(?:user[- ])?visible|user[- ]facing|logic(?:al)?|runtime|output)"
_FULLY = r"(?:(?:exactly|all|fully|completely|entirely|otherwise|still|strictly|functionally|therefore|also|left|deliberately|intentionally|\w+-for-\w+) )*"
_BE = r"(?:is|are|be|remains?|stays?|was|were)"
#: What code does that a caller can see.
DOES = (
    r"(?:return|rais|throw|threw|thrown|giv|gave|yield|accept|reject|ignor|skip|handl|treat|support|allow|round|trim"
    r"|strip|print|log|warn|emit|crash|fail|hang|hung|default|includ|exclud|count|keep|kept|preserv|dropp?|sort|pars"
    r"|produc|report|match|mutat|modif|requir|validat|escap|clamp|truncat|normali[sz]|respect|honou?r|work|omit|resolv"
    r"|refus|error|convert|format|render|lowercas|uppercas|deduplicat|overflow|swallow|propagat|recogni[sz])"
    r"(?:e|e?s|e?d|[pgt]?ed|[pgt]?ing|y|ie[sd])?\b"
)

# Behaviour is kept.

#: These say so whatever stands before them.
KEPT = either(
    rf"\b(?:no|zero|without(?: any| an?)?|not (?:\w+ ){{0,2}}any) (?:(?:other|further|intended|intentional|expected|real"
    rf"|actual|public|external|additional|api|or|and|{_SEEN}),? ?/? ?){{0,4}}{_SEEN}(?: or \w+)? (?:changes?|differences?|impact|effects?)\b",
    rf"\b(?:no|without(?: any| an?)?) (?:\w+ )?(?:changes?|differences?|impact|effect) (?:in|to|of|on) (?:[\w-]+ ){{0,3}}(?:{_RESULTS}|callers|users)\b",
    rf"(?:\bwithout|n't|\bnot|\bnever|\bnothing(?: \w+){{0,2}}) (?:\w+ to )?(?:chang|alter|affect|modif|impact)\w* (?:[\w'§-]+ ){{0,3}}(?:{_RESULTS}|callers|anything|what (?:\S+ ){{1,2}}(?:does|returns))\b",
    rf"\b(?:{_BEHAVIOUR}|semantics?|output)[- ](?:preserving|neutral)|\b(?:functionally|semantically|behaviou?rally) (?:equivalent|identical|the same|unchanged|neutral)",
    rf"\b(?:preserv|keep|retain|maintain)\w* (?:(?:the|all|its|their|exact|same|existing|current|original|public|observable|external) ){{0,4}}{_BEHAVIOUR}",
    rf"\b(?:same|identical|equivalent|unchanged) (?:(?:public|observable|exact|external|inputs,? same) )?{_RESULTS}\b(?! (?:type|format|shape|file|dir|buffer|list|twice|as §))",
    r"\bno (?:other|further) changes?\b(?! (?:to|in|are needed|needed|required))|\bnothing else (?:\w+ ){0,2}(?:chang|affect|touch|differ|move)\w*",
    rf"\bno (?:other|existing) (?:{_RESULTS}|functions?|callers?|inputs?) (?:is|are|should be) (?:affected|changed|touched)",
    r"\b(?:equivalent|identical) to the (?:old|previous|original)|\b(?:implementations|versions|forms) are equivalent",
    r"\b(?:should be|is|are|it's) (?:\w+ly )?equivalent\W*$|\blike-for-like\b|\b(?:transparent|invisible) to (?:callers|users)",
    r"\b(?:computes?|does|do|means?) (?:exactly )?the same (?:things?|job)\b|\bnothing (?:user[- ])?(?:visible|observable|facing)\b(?! (?:is|was) (?:add|remov))",
    rf"\bnothing (?:about|in) (?:\w+ ){{0,2}}{_RESULTS} (?:changes|has changed|is different)|\b(?:nobody|no one|no caller) (?:will|should|can) (?:notice|tell)",
    r"\b(?:api|interface) behaves (?:exactly |just )?(?:as before|the same)",
    r"\bno changes? to (?:any )?existing (?:functions|methods|code)",
    r"\bnothing (?:observable |visible )?(?:changes|should change|has changed)|\bnon-?functional (?:change|refactor|clean)",
    rf"\b{_SEEN}(?: \w+)? (?:changes?|impact)\W{{1,3}}(?:none|no)\W*$|\bno-?op (?:refactor|change|clean)|\b(?:change|pr|this) is a no-?op",
    r"(?-i:\bNFCI?\b)(?=[\]):]|\W*$)(?<!to NFC)(?<!in NFC)(?<!as NFC)(?<!use NFC)|\bdrop-in\b",
)
#: These say so of their subject, which must be behaviour, callers or a name.
SAME = either(
    rf"\b(?:{_BE} )?{_FULLY}(?:unchanged|unaffected|untouched|identical|the same(?! \w)|the same (?=as|for|in|on|except|apart|other|but|and))",
    rf"\b{_BE} {_FULLY}(?:preserved|equivalent|intact|as before|as (?:it|they) w(?:as|ere)|alone|not (?:affected|changed|altered|impacted|touched))",
    rf"\b(?:behav|work|act|function)\w* {_FULLY}(?:just )?(?:the same|identically|as (?:before|(?:it|they) (?:did|always)))",
    r"(?:\b(?:does|do|did|should|will|has|have)(?: not|n't)|\bwon't) (?:changed?|differ|be affected|notice)\b(?! (?:the|an?|its|how|§))",
    rf"\b(?:returns?|gives?|produces?) {_FULLY}(?:the same|what (?:it|they) did)\b(?:[^,]{{0,30}}\b(?:before|for (?:all|every|any))\b| (?:\w+s|thing)\b)",
    r"\bmatch(?:es)? the (?:old|previous|original) (?:implementation|code|version)",
)
SAME_SUBJECT = either(
    rf"\b{_RESULTS}\b(?! (?:type|format|shape|file|dir))",
    r"\b(?:callers?|call sites|users|consumers|clients|everything|the rest|(?:all|any|every) other|(?:other|existing) (?:cases|functions|methods|values|code)|inputs?)\b",
    r"^\W*(?:(?:and|but|so) )?(?:otherwise|it|they)?\W*$",
)
NOT_BEHAVIOUR = either(
    r"\b(?:signatures?|api|interface|tests?|docs?|docstrings?|names?|complexity|performance|speed)\b"
)
STILL = either(rf"\b(?:still|continues? to) (?:\w+ly )?(?:{DOES}|is §|→|->)", r"\b(?:unchanged|as before)\W*$")
RELATIVE = either(
    r"\b(?:other|otherwise|else|further|rest|remaining|existing|except|apart|aside|beyond|besides|outside|additional)\b",
    r"\b(?:for|on|with|when|if) (?!all\b|any\b|every\b|callers|users|no\b|the public)[\w§]|\b(?:valid|by default|non-\w+|\w+ inputs? (?:is|are))\b",
)
EXCEPT = either(r",? \(?\b(?:except(?: that| for)?|(?:apart|aside) from|other than|besides|beyond|save for)\b:? ")
ONLY_CHANGE = either(rf"\b(?:only|sole|one) (?:(?:intended|intentional|{_SEEN}) ){{1,2}}(?:change|difference)\b")
NOTHING_MORE = either(r"^\W*(?:that|this)(?:'s| is) the only (?:\w+ )?(?:change|difference)\W*$")
#: Before a phrase of keeping, these take it back.
DENIED = either(
    r"(?:\b(?:not|never|no longer|cannot|hardly)|n't)(?: [\w-]+){0,4} $",
    r"\b(?:now|previously|used to|before th\w+ \w+)\b(?:(?!and|with|otherwise)[^,:(])*$",
    r"\b(?:almost|nearly|mostly|largely|roughly|whether|if|unless|unsure|claim(?:s|ed)|said|please|make sure)\b[^,]*$",
)
#: After a phrase of keeping: the comparison is not with the old code.
OTHER_STANDARD = either(
    r" as (?!before|previously|it |they |today|ever|always|far|well|the (?:old|previous|original|current|existing|loop)|(?:on )?ma(?:in|ster))"
)
#: "Rounding behaviour is unchanged" speaks of one part.
PARTIAL = either(
    rf"\b(?!(?:the|its|their|all|and|any|other|public|observable|external|visible|overall|existing|runtime|final|so|that|but|default|remaining|resulting|returned|facing|\w+ly|s)\b)[a-z]+ {_RESULTS}\W*$"
)
#: "This removes the implicit fallback behaviour."
_ADMITS = (
    r"^(?:(?!\b(?:no|not|never|without|nothing|same|only|preserv\w*|keep\w*)\b|n't).){0,80}?"
    r"\b(?:remove[sd]?|drop(?:s|ped)?|change[sd]|alter(?:s|ed)?|breaks) (?:(?!no |and |but )[\w-]+ ){0,4}behaviou?r\b"
    r"(?![- ](?:preserving|neutral|is|was|stays|remains|unchanged))"
)
DOUBT = either(
    _ADMITS,
    r"(?:\bnot|n't) (?:\w+ ){0,2}(?:an? )?(?:pure(?:ly)?|just|only|strict(?:ly)?|mere(?:ly)?|simple) (?:an? )?(?:refactor|clean|cosmetic)",
    r"(?:\bnot|n't) (?:an? )?(?:refactor|clean-?up|behaviou?r[- ]preserving|drop-in|backwards?[- ]compatible|NFC)|more than (?:just )?a refactor",
    rf"\b(?:may|might|could|can|will) (?:\w+ly )?(?:change|alter|affect) (?:\w+ ){{0,2}}{_RESULTS}",
    rf"\b{_RESULTS} (?:may|might|could|can) (?:\w+ly )?(?:change|differ|vary)",
)

# Behaviour is implied to be kept.

PREFIX = re.compile(r"(?i)(?:\[[^\]]{1,30}\] ?)*(?:([a-z]{2,12})(?:\(([^()]{0,60})\))?(!)?: +)?")
TIDY_TYPES = frozenset({"refactor", "refactoring", "style", "perf", "cleanup", "lint", "types", "typing", "nfc", "ref"})
QUIET_TYPES = frozenset({"docs", "doc", "test", "tests", "ci"})
FIX_TYPES = frozenset({"fix", "bugfix", "hotfix", "bug", "feat", "feature", "breaking"})
_TIDYING = (
    r"(?:refactor\w*|clean(?:s|ed|ing)?[- ]?ups?|simplif\w+|tid(?:y|ies|ied|ying)|de-?dup\w*|restructur\w+|reorgani[sz]\w+"
    r"|moderni[sz]\w+|reformat\w*|streamlin\w+|consolidat\w+|optimi[sz]\w+|speed(?:s|ing)?[- ]?up|vectori[sz]\w+|memoi[sz]\w+)"
)
_MERE = r"(?:pure(?:ly)?|small|minor|mechanical|internal|just|only|simple|code|some|an?|straight\w*|general|style-only|light|cosmetic|readability|trivial|quick|tiny|little|routine|plain|safe|structural|stylistic)"
_WASTE = r"(?:dead|unused|redundant|unnecessary|unneeded|duplicated?|unreachable|useless|obsolete|needless|commented)"
#: Of a title.
TIDY = either(
    r"^housekeeping\b|\bmore (?:pythonic|idiomatic|concise|readable)\b|^(?:switch to|use|convert to) f-strings\b",
    rf"^(?:{_MERE} )*{_TIDYING}\b|^(?:[\w§.]+ ){{1,3}}(?:refactor(?:ing)?|clean-?ups?|tidy-?up|simplifications?)\W*$",
    r"^(?:inlin(?:e|es|ed|ing)|extract(?:s|ed)?|factor(?:s|ed)? out|hoist|dry up|pull out|precompile|lint|cosmetic|style)\b",
    r"^(?:split|break up|move|pull)\b.*\b(?:helpers?|modules?|functions|methods|files?|package|base class)\b",
    rf"^(?:remove|drop|delete)[sd]? (?:\w+ )?{_WASTE}\b|^(?:reduce|remove) (?:code )?(?:duplication|nesting|complexity)",
    r"^(?:add|fix|improve|update|tighten)\w* (?:\w+ )?(?:typ(?:e hints?|e annotations?|ings?)|annotations|lint\w*|mypy|flake8|ruff|eslint)\b",
    r"^(?:apply|run|format\w* (?:\w+ )?with) (?:black|ruff|prettier|isort|pyupgrade)|\b(?:for|improve) (?:readability|clarity)\b",
    r"^renam\w+ (?:\w+ ){0,2}(?:private|internal|local|variables?|helpers?)\b|^make\b.*\b(?:faster|more readable)\W*$|^improve (?:the )?performance",
)
#: Of a sentence about the change as a whole.
WHOLE = either(
    r"\b(?:purely|entirely|strictly) (?:internal|cosmetic|mechanical|stylistic|structural)\b|^(?:an? )?(?:micro-?optimi[sz]ation|housekeeping)\b",
    r"^(?:internal|mechanical|readability)(?: changes?)?(?:[- ]only\b|\W*$)",
    rf"^(?:this(?: \w+)?|it|the (?:pr|change|patch|diff)|the rest(?: of \w+ \w+)?|everything else|all else)(?: is| are|'s) (?:{_MERE} )*(?:{_TIDYING}|cosmetic|mechanical|stylistic|formatting)\b",
    rf"^this(?: pr| change| commit| patch| mr)? (?:(?:only|just) )?{_TIDYING}\b",
    rf"^(?:{_MERE} )+(?:{_TIDYING}|cosmetic)\b|^(?:refactor\w*|clean-?up|style|formatting|cosmetic|typing)(?: changes?)?[- ]only\b|^(?:refactor(?:ing)?|clean-?up)\W*$",
)
THE_REST = either(r"^(?:the rest|everything else|all else)\b")

# Behaviour changes.

LEAD = re.compile(
    r"(?i)\W*?(?:(?:also|and|then|additionally|finally|while here|in addition),? )*"
    r"(?:(?:i|we|it|this(?: pr| change| commit| patch| mr)?|the (?:pr|patch|fix))(?:'ve| have)? )?(?:also )?(?=[\w§])"
)
_CHORE = (
    r"(?:typos?|spelling|grammar|lint\w*|tests?|specs|testing|test cases?|coverage|doc(?:s|strings?|umentation|tests?)?|comments?"
    r"|readme|changelog|ci|workflows?|build|mypy|flake8|ruff|eslint|pyright|typ(?:e hints?|e annotations?|ings?|e errors?|es)"
    r"|annotations?|naming|pylint|imports?|formatting|indentation|benchmarks?|examples?|badges?|links?|fixtures?|pre-commit|merge conflicts?|review \w+)"
)
#: The object of a verb, when it is nothing that a caller sees.
CHORE = either(
    rf"^(?:(?!in |for |on |when |of |to |with |from )[\w§-]+ ){{0,3}}{_CHORE}(?=\W*$|[,:(]| (?:in|for|to|on|of|and|that|from|with|covering|about|so|warnings?|errors?|failures?|issues?|suite|cases?|§|\())",
    r"\b(?:in|to|from) (?:the )?(?:readme|docs|documentation|docstrings?|changelog|comments?|tests?|test suite|ci)\W*$",
)
#: These are chores only where no function is named.
MAY_BE_CHORE = either(r"\b(?:imports?|formatting|indentation|links?|build|type errors?)\b")
NOT_CHORE = either(r"\b(?:messages?|output|number|date|currency|price|parsing|support|crash|handling|import of)\b")
INNER = either(
    rf"^(?:[\w-]+ ){{0,2}}(?:{_WASTE}|helpers?|private|internal|temporar\w+|local|intermediate|cach\w+|fast[- ]path|early|"
    r"allocations?|loops?|variables?|lookup table|constants?|__slots__|duplication|indirection|nesting|shared|manual)\b"
)
ABOUT_CHORES = either(rf"^\W*(?:(?:the|all|our|its|new|existing|unit|these|a) )*{_CHORE}\b(?! (?:that|with|of))")
FIXES = either(r"(?:fix(?:e[sd]|ing)?|correct(?:s|ed)?|repair(?:s|ed)?|mend(?:s|ed)?)\b:? ?")
#: Verbs that open a declaration, and verbs that do so only in a description that is not of a refactor.
DECLARES = either(
    r"(?:add(?:s|ed)?|remove[sd]?|drop(?:s|ped)?) support\b ?|(?:support|allow|disallow|forbid|reject|deprecate)(?:s|e?d)?\b(?! (?:us|me|the (?:upcoming|next))\b) ?",
    r"(?:change|raise|lower|increase|decrease|reduce|update|bump|set)[sd]? (?=(?:the )?(?:[\w§]+ )?(?:default|limit|timeout|threshold|maximum|minimum))",
    r"(?:improve|reword|change|clarify|update)[sd]? (?=(?:the )?(?:\S+ )?(?:error |warning )?(?:messages?|wording))",
)
MAY_DECLARE = either(
    r"(?:handle|accept|raise|throw|return|ignore|skip|treat|prevent|ensure|validate|clamp|round|trim|strip|escape|warn|"
    r"normali[sz]e|implement|introduce|enable|disable|change|make|teach|let|stop|preserve|keep|sort|include|exclude|print|"
    r"log|require|respect|honou?r|default|add|guard|limit|cap|emit|expose|revert|resolve|address)(?:e?s|e?d)?\b ?",
    r"(?:don't|do not|never|always|only) (?=\w)",
)
REMOVES = either(r"(?:remove[sd]?|drop(?:s|ped)?|delete[sd]?|(?P<moves>rename[sd]?|move[sd]?))\b ?")
NAMED_OBJECT = either(
    r"(?:(?:the|unused|deprecated|old|legacy|public|obsolete|dead|function|method|class) )*(?:§+(?:$|[,.]| (?:to|and|from|in|into|as|function|method|class|\())|\S+(?: to |\W*$))"
)
REMOVED = either(r" (?:is|are|was|were|has been|have been) (?:now )?(?:removed|renamed|deleted|gone|deprecated)\b")
NOW = either(r"\b(?:now|no longer|used to(?<!is used to)(?<!are used to)(?<!be used to)|previously|from now on)\b,? ?")
VISIBLE = either(rf"(?:(?:it|they|we|is|are|be|gets?|also|only|always|never|\w+ly) )*{DOES}")
#: After "now" or "no longer": how it is done, not what it does.
HOW = either(
    r"(?:(?:it|they|we|is|are|be|gets?|also|only|just|both|all|\w+ly|much|a bit|an?) )*(?:"
    r"(?:use|using|call|build|built|allocat|delegat|live|rel[yi]|shar|iterat|loop|cop[yi]|cach|creat|comput|recomput|reus|"
    r"stor|need|necessary|import|depend|walk|scan|rescan|recurs|go(?:es)? through|wrap|inherit|construct|compil|precompil|"
    r"recompil|precomput|implement|defin|written|liv|sit|mov|inlin|split into|duplicat|repeat|look|track|hold|maintain|"
    r"document|typed|annotat|tested|covered|short-circuit|bail|exit|breaks? out|materiali[sz]|concatenat|memoi[sz]|perform|"
    r"run|access|visit|travers|re-\w+|happen|done|backed|consist|contain(?:s)? (?:the|only|a) (?:logic|loop))(?:e?s|e?d|e|ing)?\b"
    r"|(?:fast|quick|simpl|short|clear|clean|small|cheap|easi|flatt)(?:er)?\b|more (?:readable|efficient|concise)|one-liner|single"
    r"|thin|linear|quadratic|static|module-level|private helper|[~\d.]+ ?(?:x|\u00d7|%|lines|times)|about|at least|twice|O\(|§+(?: |\W*$)"
    r"|(?:has|have|had) (?:\w+ ){0,2}(?:one\b|nested|type|doc|test|helper|branch|loop|return)|takes? [~\d]|reads? (?:better|more|top)"
    r"|(?:does|makes?) (?:\w+ ){1,2}(?:pass|lookup|work)|stops? (?:at|early|as soon|after|once))",
    r".*\b(?:early|directly|inline|once|up ?front|lazily|internally|in (?:one|a single) (?:pass|place|expression|branch|step)"
    r"|(?:by|in|into) (?:a|the|one) (?:\w+ )?(?:helper|loop|comprehension)|(?:one|a single) (?:pass|loop|expression)|temporary|intermediate)\b",
)
#: After a verb that may be of either kind, these tell of means.
MEANS = either(r"\b(?:through|via|using|together|first|(?:with|from) (?:an? |one |§))")
#: These are seen by a caller, whatever the verb.
WHAT = either(
    r"\b(?:rounding|half[- ](?:up|even)|utc|by default|as (?:the|its) default|case-(?:in)?sensitiv\w+|time ?zone)\b"
)
INSTEAD = either(
    r"\b(?:returns?|raises?|throws?|gives?|yields?|prints?)\b.*\b(?:instead of|rather than)\b",
    r"(?<=§ )\w+s\b.*\b(?:instead of|rather than)(?= (?:rais|throw|crash|fail|return))",
)
WRONG = either(
    r"\b(?:incorrectly|wrongly|erroneously|mistakenly|off[- ]by[- ]one)\b|\b(?:returned|gave|produced) (?:\w+ )?(?:wrong|incorrect)",
    r"\b(?:crashed|hung|blew up|was (?:broken|wrong|crashing))\b",
)
PAST = either(
    rf"(?:§|\w) (?:(?:was|were|would|did not|didn't) {DOES}|(?:\w+ly )?(?:returned|raised|threw|gave|ignored|failed|dropped|(?<=§ )\w+ed)\b)"
)
FOLLOWS = either(
    r"^\W*(?:as a (?:result|consequence)|consequently|so|therefore|hence|this means|which means|likewise)\b"
)
AFFECTS = either(r"\b(?:(?:also )?affects|(?:so|as) do(?:es)?|same (?:goes |fix )?(?:for|in)|carries over to)\b ")
CHANGES = either(
    _ADMITS,
    rf"\b(?:as a|one) side[- ]effect\b.*\b{DOES}",
    rf"^\W*(?:breaking(?: changes?)?|{_SEEN} changes?): (?!none|no\b|n/a)",
    rf"\b(?:changes?|alters?) (?:the )?{_RESULTS} (?:of|for|when)\b|\b{_RESULTS} (?:of \S+ )?(?:changes|differs)\b(?!:)",
)
#: A clause that tells of what was not done.
UNDONE = either(
    r"\b(?:todo|follow-?up|future|later (?:pr|change)|separate (?:pr|change)|out of scope|could|might|considered|tried|plan to)\b",
    r"(?:\b(?:does|did|will)(?: not|n't)|\bwon't) (?:yet |try to |attempt to )?(?:fix|add|address|remove|change)|\b(?:for|right) now\b|\bnow that\b",
)
MENDS = either(
    r"\b(?:crash\w*|hangs?|hanging|hung|infinite (?:loop|recursion)|loop\w* forever|traceback|segfault|panic\w*|blows? up|blew up|stack overflow|unhandled|uncaught|division by zero)\b"
)
STOPS_RAISING = either(
    r"\b(?:no longer|instead of|rather than|used to|previously|stop\w*|don't|do not|without) (?:\w+ )?(?:rais|throw|fail|error)",
    r"\b(?:raised|threw)\b(?<!is raised)(?<!now raised)",
)
AVOIDS = either(r"(?:avoid|prevent|guard|stop|resolve|handle|fix|don't|do not)\w*\b")
CLAUSE = either(
    r"; +|(?<=[\w§¤)])(?<!e\.g)(?<!i\.e)\. +| +(?:\u2014|\u2013|--) +|\u2014|,? +(?:but|whereas) +|, (?:while|though|although) +",
    r", (?=(?:and )?so |which (?:means|also) )|, and (?=§+ \w|it |the |all |no |nothing |everything )",
    r"(?:,? and|,) (?=(?:also )?(?:fix|add|remove|rename|deprecate|simplify|clean|tidy|refactor|speed|bump)(?:e?s|e?d)? )",
    r"(?<=[a-z]) and (?=§+ (?:now|no longer|still) )",
)
JOINT = either(r", | \(|: | (?:and|with|while|so) | (?=without )")
ASIDE = either(r"\b(?:because|since|so that|which|as a result|matching|just like|consistent with)\b")

# Headings.

IDLE_SECTION = either(
    r"\b(?:checklist|out of scope|future|follow-?ups?|alternatives?|next steps|todo|not (?:in|done|included)|non-goals?|"
    r"known (?:issues|limit)|test(?:s|ing| plan)?$|tested|verification|validation$|how to)"
)
CHANGE_SECTION = either(
    rf"^\W*(?:(?:intended|intentional|deliberate) )?(?:(?:breaking|{_SEEN}) changes?|(?:bug ?)?fix(?:es|ed)|new behaviou?r)\W*$"
)
KEPT_SECTION = either(r"^\W*(?:unchanged|not changed|what (?:did|does|has)(?: not|n't) changed?|what stays the same)\b")
KEPT_QUESTION = either(rf"\b{_SEEN} (?:changes?|impact)|\bchanges? (?:in |to )?{_BEHAVIOUR}")
NONE = either(r"^\W*(?:none|no|nope)(?: (?:intended|expected))?\W*$")
