<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>heap_rep_movs</exe>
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
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>18</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 207 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 1</what>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>19</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 207 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>20</line></frame>
    </stack>
    <auxwhat>Address 0x? is 200 bytes inside a block of size 207 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 1</what>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>21</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 207 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x4</unique>
    <tid>1</tid>
    <kind>UninitCondition</kind>
    <what>Conditional jump or move depends on uninitialised value(s)</what>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>29</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x5</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>heap_rep_movs</obj><fn>main</fn><file>heap_rep_movs.c</file><line>31</line></frame>
    </stack>
    <auxwhat>Address 0x? is on thread 1's stack</auxwhat>
    <auxwhat>? bytes below stack pointer</auxwhat>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>4</count><unique>0x5</unique></pair>
    <pair><count>1</count><unique>0x4</unique></pair>
    <pair><count>1</count><unique>0x3</unique></pair>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
