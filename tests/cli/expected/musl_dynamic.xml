<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>musl_dynamic</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 1</what>
    <stack>
      <frame><obj>musl_dynamic</obj><fn>main</fn><file>musl_dynamic.c</file><line>19</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 30 alloc'd</auxwhat>
    <stack>
      <frame><obj>musl_dynamic</obj><fn>main</fn><file>musl_dynamic.c</file><line>18</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>UninitCondition</kind>
    <what>Conditional jump or move depends on uninitialised value(s)</what>
    <stack>
      <frame><obj>musl_dynamic</obj><fn>main</fn><file>musl_dynamic.c</file><line>20</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 1</what>
    <stack>
      <frame><obj>musl_dynamic</obj><fn>main</fn><file>musl_dynamic.c</file><line>22</line></frame>
    </stack>
    <auxwhat>Address 0x? is 20 bytes inside a block of size 30 free'd</auxwhat>
    <stack>
      <frame><obj>musl_dynamic</obj><fn>main</fn><file>musl_dynamic.c</file><line>21</line></frame>
    </stack>
    <auxwhat>Block was alloc'd at</auxwhat>
    <stack>
      <frame><obj>musl_dynamic</obj><fn>main</fn><file>musl_dynamic.c</file><line>18</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>Leak_DefinitelyLost</kind>
    <xwhat>
      <text>50 bytes in 1 blocks are definitely lost in loss record 1 of 1</text>
      <leakedbytes>50</leakedbytes>
      <leakedblocks>1</leakedblocks>
    </xwhat>
    <stack>
      <frame><obj>musl_dynamic</obj><fn>main</fn><file>musl_dynamic.c</file><line>16</line></frame>
    </stack>
  </error>
  <errorcounts>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
