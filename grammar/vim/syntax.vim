" Syntax highlighting for rewrite's rule files.
if exists('b:current_syntax')
    finish
endif

syntax match rewriteItem "^\s*\zs\%(rule\|inplace\|op\|def\|pattern\|phase\|test\|accept\)\ze\s\+\h" nextgroup=rewriteName skipwhite
syntax match rewriteName "\h\w*" contained
syntax keyword rewriteClause where when let as aliases modifies
syntax keyword rewriteWord for in if else and or not
syntax keyword rewriteFlag real mandatory lower legalize off phase priority allow tags domain quantizes dequantizes primitive
syntax keyword rewriteConstant true false inf nan pi
syntax keyword rewriteType bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 floats integers
syntax keyword rewriteType float16 bfloat16 float32 float64 float8_143 float8_152
syntax match rewriteType "\%(\w:\s*\)\@<=\%(flag\|count\|one_of\|permutation\|axis\|new_axis\|axis_or_int\|axes\|axes_or_all\)\>"
syntax keyword rewriteResult out
syntax match rewriteBuiltin "\<\%(shape\|rank\|numel\|dtype\|const\|values\|uses\|len\|range\)\ze("
syntax match rewriteBuiltin "\<\%(all\|any\|sum\|min\|max\|abs\|sorted\|reversed\|product\)\ze("
syntax match rewriteBuiltin "\<\%(index\|sqrt\|broadcast\|tensor\|grad\|given\|static\|valid\|zip\|opset\|asked\)\ze("
syntax match rewriteOp "\<\u\w*\ze("
syntax match rewriteArrow "=>"
syntax match rewriteNumber "\<\d\+\%(\.\d*\)\=\%([eE][-+]\=\d\+\)\="
syntax region rewriteString start=+"+ skip=+\\.+ end=+"+ oneline
syntax match rewriteComment "#.*" contains=@Spell
syntax match rewriteDoc "##.*" contains=@Spell

highlight default link rewriteItem Statement
highlight default link rewriteName Function
highlight default link rewriteClause Statement
highlight default link rewriteWord Operator
highlight default link rewriteFlag PreProc
highlight default link rewriteConstant Constant
highlight default link rewriteType Type
highlight default link rewriteResult Special
highlight default link rewriteBuiltin Identifier
highlight default link rewriteOp Type
highlight default link rewriteArrow Statement
highlight default link rewriteNumber Number
highlight default link rewriteString String
highlight default link rewriteComment Comment
highlight default link rewriteDoc SpecialComment

let b:current_syntax = 'rewrite'
