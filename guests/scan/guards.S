// LSE behind a check of the CPU in each shape that runtimes give it, and code that only looks like that.
        .arch armv8-a+lse

.macro function name
        .globl \name
        .type \name, %function
\name:
.endm

.macro flag register
        adrp x\register, has_lse
        ldrb w\register, [x\register, :lo12:has_lse]
.endm

.macro with_lse
        swpb w0, w0, [x1]
        ret
.endm

.macro without_lse
        mov w16, w0
9:      ldxrb w0, [x1]
        stxrb w17, w16, [x1]
        cbnz w17, 9b
        ret
.endm

.macro end name
        .size \name, . - \name
.endm

.macro plain name, register, branch:vararg
        function \name
        flag \register
        \branch, 1f
        with_lse
1:      without_lse
        end \name
.endm

        plain in_w16, 16, cbz w16
        plain in_w8, 8, cbz w8
        plain by_bit, 27, tbz w27, #0
        plain bad_polarity, 16, cbnz w16
        plain bad_register, 16, cbz w2

        function out_of_line
        flag 9
        cbnz w9, 1f
        without_lse
1:      mov w2, w0
        with_lse
        end out_of_line

        function through_got
        adrp x8, :got:has_lse
        ldr x8, [x8, :got_lo12:has_lse]
        ldarb w9, [x8]
        cmp w9, #0
        b.eq 1f
        with_lse
1:      without_lse
        end through_got

// What a compiler makes of `if (flag) exchange(...)` for a CPU with LSE.
        function bad_no_fallback
        flag 16
        cbz w16, 1f
        with_lse
1:      ret
        end bad_no_fallback

        function bad_way_around
        cbz x2, 2f
        flag 16
        cbz w16, 1f
2:      with_lse
1:      without_lse
        end bad_way_around

        function bad_after_the_join
        flag 16
        cbnz w16, 1f
        ldxrb w2, [x1]
1:      with_lse
        end bad_after_the_join

        function bad_unguarded
        with_lse
        end bad_unguarded

        .local has_lse
        .comm has_lse, 1
        .section .note.GNU-stack, "", %progbits
