<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>heap_read_past_end</exe>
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
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>17</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 66 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>14</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 2</what>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>19</line></frame>
    </stack>
    <auxwhat>Address 0x? is 65 bytes inside a block of size 66 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>14</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 4</what>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>21</line></frame>
    </stack>
    <auxwhat>Address 0x? is 63 bytes inside a block of size 66 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>14</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 8</what>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>23</line></frame>
    </stack>
    <auxwhat>Address 0x? is 59 bytes inside a block of size 66 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>14</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x4</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 16</what>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>25</line></frame>
    </stack>
    <auxwhat>Address 0x? is 51 bytes inside a block of size 66 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>14</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x5</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 32</what>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>27</line></frame>
    </stack>
    <auxwhat>Address 0x? is 35 bytes inside a block of size 66 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_read_past_end</obj><fn>main</fn><file>heap_read_past_end.c</file><line>14</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x5</unique></pair>
    <pair><count>1</count><unique>0x4</unique></pair>
    <pair><count>1</count><unique>0x3</unique></pair>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
