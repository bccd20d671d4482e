" Vim takes any .rules file that is not udev's or polkit's for Snort's. Take those that have an item
" of rewrite's, or are still empty.
autocmd BufNewFile,BufRead *.rules
    \ if &filetype =~# '^\%(hog\)\=$'
    \     && (search('^\%(rule\|inplace\|op\|def\) \h', 'cnw') || getline(1, '$') == [''])
    \ | setlocal filetype=rewrite commentstring=#\ %s | endif
